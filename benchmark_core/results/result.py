"""One model's result on one dataset, and its versioned file. See docs/results.md."""

import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmark_core.errors import InputError, NotComparable
from benchmark_core.fingerprint import digest
from benchmark_core.plugin_api.specs import DEFAULT_TOLERANCE
from benchmark_core.request import DEFAULT_METRICS, label
from benchmark_core.results import scored
from benchmark_core.scoring.across_subjects import BySubject

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 2
# Raised by any change to how a score is defined; results of different protocols never mix.
PROTOCOL_VERSION = 2

VALIDATION_R, RDM_FIXED, RDM_FITTED = DEFAULT_METRICS
OK, NOT_APPLICABLE, UNAVAILABLE, FAILED = "ok", "not-applicable", "unavailable", "failed"
BEST = "best"  # the layer name of the row that chooses among a model's layers


@dataclass(frozen=True)
class Score:
    """One metric on one area and subset. A missing number is None, never 0 or NaN.

    `groups` is the bootstrap's G, and `n` the number of units or subjects' RDMs averaged.
    `ceiling_partial` is set if an edge of the band covers under 90% of those, and `own_units` if a
    predicted RDM had to be made from the subject's own units. `inflation` and `pairwise` say
    how the draws give a variance: see scoring/variance.py. Protocol 1 had their defaults.
    `resampled` says what the groups are. A score that is not `ranked` is shown, but never tested.
    """

    area: str
    subset: str
    metric: str
    status: str = OK
    reason: str = ""
    score: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    ceiling_low: float | None = None
    ceiling_high: float | None = None
    ceiling_kind: str = ""
    normalised: float | None = None
    groups: int = 0
    n: int = 0
    ceiling_partial: bool = False
    own_units: bool = False
    inflation: float = 1.0
    pairwise: bool = False
    resampled: str = "stimulus groups"
    ranked: bool = True

    @property
    def key(self) -> str:
        """Its name among a result's arrays."""
        return f"{self.metric}/{digest(self.area, self.subset)[:12]}"


@dataclass(frozen=True)
class Histograms:
    """One tuning property: how many of a study's `neurons`, and of a model's `units`, fall in each
    bin between `edges`."""

    title: str
    study: str
    edges: list[float]
    neurons: list[int]
    units: list[int]


@dataclass(frozen=True)
class MetricInfo:
    """What a report needs of a metric, so that results open without its plugin.

    `averages` is "units", "RDMs" or "neurons". `code` is a hash, and is empty for a shipped metric,
    whose definition the protocol's version fixes.
    """

    title: str
    averages: str = "units"
    description: str = ""
    code: str = ""


@dataclass(frozen=True)
class ModelInfo:
    """`label` is the row's name, as typed after -m. `params` override `defaults`.

    `stored_features` can't be shown a view, and so stand for the whole image.
    """

    label: str
    name: str
    layer: str = ""
    depth: int = 0
    params: dict[str, Any] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)
    family: str = ""
    description: str = ""
    citation: str = ""
    tolerance: float = DEFAULT_TOLERANCE
    stored_features: bool = False


@dataclass(frozen=True)
class DatasetInfo:
    """`label` names it on a leaderboard; `source` is what was typed after -d ("" for an object).

    `location` is a hash of where it was read from. `warnings` are shown beside its scores.
    `view` is what was asked for, "auto" or "full", and `shown` says what the models then saw.
    `histograms` marks a dataset of tuning properties, which stays out of the overall ranking.
    """

    label: str
    source: str = ""
    simulated: bool = False
    description: str = ""
    citation: str = ""
    fingerprints: dict[str, str] = field(default_factory=dict)
    stimuli: int = 0
    units: int = 0
    subjects: int = 0
    excluded: dict[str, int] = field(default_factory=dict)
    location: str = ""
    warnings: list[str] = field(default_factory=list)
    view: str = "auto"
    shown: str = ""
    histograms: bool = False


@dataclass(frozen=True)
class Provenance:
    """Where a result came from. `code` and `weights` map portable names to hashes.

    `behaviour` is a few numbers from each of the model's outputs on a fixed, synthetic dataset. It
    tells two models apart when what differs between them is declared nowhere.
    """

    protocol: int = PROTOCOL_VERSION
    command: str = ""
    plugins: list[str] = field(default_factory=list)
    code: dict[str, str] = field(default_factory=dict)
    weights: dict[str, str] = field(default_factory=dict)
    harness: str = ""
    libraries: dict[str, str] = field(default_factory=dict)
    device: str = "cpu"
    created: str = ""
    behaviour: dict[str, list[float]] = field(default_factory=dict)


@dataclass(frozen=True, repr=False)
class Result:
    """One leaderboard row, a model or one of its layers, on one dataset.

    `seconds` times the job behind all of a model's rows; `choices` are what searches chose.
    `predictions()` and `rdms()` give what was scored, as `histograms` do for each tuning property.
    """

    model: ModelInfo
    dataset: DatasetInfo
    scores: list[Score]
    provenance: Provenance = field(default_factory=Provenance)
    seconds: dict[str, float] = field(default_factory=dict)
    choices: dict[str, dict[str, int]] = field(default_factory=dict)
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    metrics: dict[str, MetricInfo] = field(default_factory=dict)
    histograms: dict[str, Histograms] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Result of {self.model.label} on {self.dataset.label}: {self.status}>"

    @property
    def status(self) -> str:
        """The worst of its scores' statuses."""
        statuses = {score.status for score in self.scores}
        return next(s for s in (FAILED, UNAVAILABLE, OK, NOT_APPLICABLE) if s in statuses)

    @property
    def reason(self) -> str:
        return next(score.reason for score in self.scores if score.status == self.status)

    @property
    def has_scores(self) -> bool:
        return any(score.status == OK for score in self.scores)

    @property
    def file(self) -> Path | None:
        """Where it was read from, if that was a file."""
        source = self.arrays.path if isinstance(self.arrays, _StoredArrays) else None
        return source if isinstance(source, Path) else None

    @property
    def whole_model(self) -> str:
        """The label that all layers of one model share."""
        return label(self.model.name, "", self.model.params)

    def predictions(self, area: str | None = None, subset: str = "all") -> "pd.DataFrame":
        """The held-out predictions, as they were scored: a row for each stimulus id, and a column
        for each (subject, session, area, unit). Stimuli that a unit didn't see are NaN.

        >>> result.predictions().corrwith(dataset.mean_responses()).mean()  # validation_r
        """
        return scored.predictions(self, area, subset)

    def rdms(
        self, metric: str = RDM_FIXED, area: str | None = None, subset: str = "all"
    ) -> list[scored.ComparedRDMs]:
        """For each subject, its RDM and the model's, on the pairs of stimuli that were scored.

        >>> np.mean([spearmanr(own.model, own.neural)[0] for own in result.rdms()])  # rdm_fixed
        """
        return scored.rdms(self, metric, area, subset)

    def draws(self, score: Score) -> np.ndarray:
        """The score in each bootstrap draw. Draws are the same for every model of a dataset."""
        return self.arrays[f"draws/{score.key}"]

    def ceiling_draws(self, score: Score) -> np.ndarray | None:
        """`ceiling_low` in those draws, where it covers all that the score does."""
        return self.arrays.get(f"ceiling_draws/{score.key}")

    def by_subject(self, score: Score) -> BySubject | None:
        """The score in each subject, where there are three or more."""
        names = [f"subjects/{own.name}/{score.key}" for own in fields(BySubject)]
        return BySubject(*(self.arrays[n] for n in names)) if names[0] in self.arrays else None

    def to_bytes(self) -> bytes:
        parts = ("model", "dataset", "provenance")
        header = {name: asdict(getattr(self, name)) for name in parts} | {
            "format": FORMAT_VERSION,
            "scores": [asdict(score) for score in self.scores],
            "seconds": self.seconds,
            "choices": self.choices,
            "metrics": {name: asdict(info) for name, info in self.metrics.items()},
            "histograms": {name: asdict(own) for name, own in self.histograms.items()},
        }
        text = np.frombuffer(json.dumps(header, allow_nan=False).encode(), np.uint8)
        arrays: dict[str, Any] = {"header": text, **self.arrays}
        stream = io.BytesIO()
        np.savez(stream, **arrays)
        return stream.getvalue()


def load_result(path: Path | bytes, glance: bool = False) -> Result:
    """Read a result from a file or its bytes.

    Large arrays are read when they are asked for. The draws are read now, so that the result can
    be ranked after another run has replaced its file, unless this is only a `glance`.
    """
    draws = () if glance else ("draws/", "ceiling_draws/", "subjects/")
    arrays = _StoredArrays(path, ("header", *draws))
    try:
        header = json.loads(arrays.small.pop("header").tobytes())
        if header["format"] > FORMAT_VERSION:
            raise NotComparable(
                f"{_name(path)} has result format {header['format']}, and this v1bench reads "
                f"up to {FORMAT_VERSION}. Upgrade v1bench."
            )
        if header["format"] == 1:
            _from_format_1(header)
        return Result(
            ModelInfo(**header["model"]),
            DatasetInfo(**header["dataset"]),
            [Score(**score) for score in header["scores"]],
            Provenance(**header["provenance"]),
            header["seconds"],
            header["choices"],
            arrays,
            {name: MetricInfo(**info) for name, info in header["metrics"].items()},
            {name: Histograms(**own) for name, own in header.get("histograms", {}).items()},
        )
    except (KeyError, TypeError, ValueError) as error:
        raise _damaged(path, error) from error


def _from_format_1(header: dict[str, Any]) -> None:
    """It knew three metrics, and said only in words what are now flags."""
    header["metrics"] = {
        VALIDATION_R: {"title": "Validation r"},
        RDM_FIXED: {"title": "RDM match, fixed", "averages": "RDMs"},
        RDM_FITTED: {"title": "RDM match, fitted", "averages": "RDMs"},
    }
    for score in header["scores"]:
        score["ceiling_partial"] = " of " in score["ceiling_kind"]
        score["own_units"] = score["status"] == OK and bool(score["reason"])


class _StoredArrays(Mapping[str, np.ndarray]):
    def __init__(self, path: Path | bytes, eager: tuple[str, ...]) -> None:
        self.path = path.absolute() if isinstance(path, Path) else path
        try:
            with self._open() as stored:
                self.names = [name for name in stored.files if name != "header"]
                self.small = {
                    name: np.lib.format.read_array(io.BytesIO(stored.zip.read(f"{name}.npy")))
                    for name in stored.files
                    if name.startswith(eager)
                }
                self.checksums = {file.filename: file.CRC for file in stored.zip.infolist()}
        except (OSError, ValueError, EOFError, KeyError, TypeError, zipfile.BadZipFile) as error:
            raise _damaged(path, error) from error

    def _open(self) -> Any:
        source: Any = self.path if isinstance(self.path, Path) else io.BytesIO(self.path)
        return np.lib.npyio.NpzFile(source, allow_pickle=False)

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self.small:
            return self.small[name]
        if name not in self.names:
            raise KeyError(name)
        try:
            with self._open() as stored:
                if self.checksums[f"{name}.npy"] != stored.zip.getinfo(f"{name}.npy").CRC:
                    raise ValueError("another run replaced it since it was opened")
                return stored[name]
        except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile) as error:
            raise _damaged(self.path, error) from error

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def _name(path: Path | bytes) -> str:
    return str(path) if isinstance(path, Path) else "This"


def _damaged(path: Path | bytes, error: Exception) -> InputError:
    return InputError(
        f"{_name(path)} is not a whole v1bench result ({error}). Run that model again."
    )
