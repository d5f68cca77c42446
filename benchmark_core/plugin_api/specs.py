"""What a plugin registers: light descriptions with lazy factories."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, Self

Params = Mapping[str, Any]
DEFAULT_TOLERANCE = 1e-4  # docs/ci.md has the measured spreads behind it


@dataclass(frozen=True)
class Download:
    """One published file.

    `path` is relative to the data folder. `checksum` is "sha256:HEX", where HEX may be a
    published prefix, "sha1:HEX", or "git-sha1:HEX" for a git blob id. An archive that is made on
    request has no fixed bytes: "zip" checks only that it is whole, and you check its contents.
    `size` is in bytes, if known.
    """

    path: str
    url: str
    checksum: str
    size: int | None = None


@dataclass(frozen=True, repr=False)
class Spec:
    """What all that a plugin offers has in common: a name, and a way to make it.

    `factory` is a callable, or "module:attribute" to put off the import. It receives the
    parameters in the user's brackets as keywords. `v1bench fetch` shows `citation` and `terms`,
    then gets `downloads` and calls `fetch` with those parameters.
    """

    kind: ClassVar[str]

    name: str
    factory: Callable[..., Any] | str
    description: str = ""
    _: KW_ONLY
    citation: str = ""
    terms: str = ""
    downloads: Sequence[Download] = ()
    fetch: Callable[[Params], None] | None = None

    def load_factory(self) -> Callable[..., Any]:
        return resolve_name(self.factory) if isinstance(self.factory, str) else self.factory

    def without_code(self) -> Self:
        """A copy that is safe to hold without importing its plugin."""
        return replace(self, factory="", fetch=None)

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}{': ' if self.description else ''}{self.description}>"


@dataclass(frozen=True, kw_only=True, repr=False)
class ModelSpec(Spec):
    """A model. Its factory returns a feature model, an encoding model or a plain function.

    `files` maps the user's parameters to the weights that the model will read, and raises
    `Unavailable` if they are missing; it must import nothing heavy. `grid` is what
    `name[search=true]` chooses from. `layers` names the rows to list when the model can't be
    built. `family` groups rows on the leaderboard and defaults to the name. `tolerance` is how
    far its scores may differ between machines, and the default of its rows in a baseline.
    """

    kind = "model"

    family: str = ""
    layers: Sequence[str] = ()
    files: Callable[[Params], Iterable[str | Path]] | None = None
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    tolerance: float = DEFAULT_TOLERANCE

    def without_code(self) -> Self:
        return replace(self, factory="", fetch=None, files=None)


@dataclass(frozen=True, kw_only=True, repr=False)
class DatasetSpec(Spec):
    """A dataset. Its factory returns a `Dataset`, or raises `Unavailable`.

    `files` is as for a model. It is needed only where something else can stand for `downloads`.
    """

    kind = "dataset"

    simulated: bool = False
    files: Callable[[Params], Iterable[str | Path]] | None = None

    def without_code(self) -> Self:
        return replace(self, factory="", fetch=None, files=None)


class ReadoutSpec(Spec):
    """A readout. Its factory returns a `Readout` or a scikit-learn regressor.

    >>> ReadoutSpec("pls", lambda components=10: PLSRegression(components))
    """

    kind = "readout"


@dataclass(frozen=True, kw_only=True, repr=False)
class MetricSpec(Spec):
    """A metric. Its factory returns a `Metric`, or is itself a function `(predicted, observed)`.

    `title` heads its column on the page, unless the `Metric` has its own.

    >>> MetricSpec("neg_mse", lambda predicted, observed: -((predicted - observed) ** 2).mean(0))
    """

    kind = "metric"

    title: str = ""


@dataclass(frozen=True, kw_only=True, repr=False)
class AnalysisSpec(Spec):
    """An analysis, for `v1bench explain NAME`.

    Its factory takes `dataset`, `model`, `session` and `plugins`, and returns an `Explanation`.
    It also gets `view`, if the user asks for `--view full`.
    `function` is its name in Python: `benchmark_core.explain.FUNCTION`.
    """

    kind = "analysis"

    function: str = ""
