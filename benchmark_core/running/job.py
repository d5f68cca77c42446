"""The one description of a job, and of what executing it gives."""

import traceback
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime

from benchmark_core.errors import InputError, NotApplicable, Unavailable, describe
from benchmark_core.fingerprint import digest
from benchmark_core.plugin_api.origin import Origin
from benchmark_core.request import command, label
from benchmark_core.results.result import (
    BEST,
    FAILED,
    NOT_APPLICABLE,
    UNAVAILABLE,
    DatasetInfo,
    ModelInfo,
    Provenance,
    Result,
    Score,
)
from benchmark_core.running.choices import ModelChoice
from benchmark_core.running.memory import Estimate
from benchmark_core.running.model_fingerprint import ModelFingerprint


@dataclass(frozen=True)
class Job:
    """One model, with one set of parameters, on one dataset.

    `cells` are the dataset's (area, subset)s, and `plugins` the plugin files that the job needs.
    `fingerprint` is the model's, as another process saw it before the job began; `remote` says
    that this was on another machine. `memory` is its share, if other jobs run beside it.
    """

    model: ModelChoice
    dataset: DatasetInfo
    cells: Sequence[tuple[str, str]]
    plugins: Sequence[str] = ()
    device: str = "cpu"
    cache: bool = True
    memory: int | None = None
    fingerprint: ModelFingerprint | None = None
    remote: bool = False

    def __str__(self) -> str:
        return f"{self.model.label} on {self.dataset.label}"

    @property
    def origins(self) -> list[Origin | None]:
        """Of its model, readout and metrics. None stands for an object."""
        return [
            self.model.origin,
            self.model.readout.origin,
            *(m.origin for m in self.model.metrics),
        ]

    @property
    def shipped(self) -> bool:
        return all(origin and origin.shipped for origin in self.origins)

    @property
    def key(self) -> str | None:
        """Of its results in the cache. Only a model is probed, so with a readout or a metric that
        we don't ship, only features are cached."""
        known = all(origin and origin.shipped for origin in self.origins[1:])
        if not (self.cache and known and self.fingerprint and self.fingerprint.key):
            return None
        asked = (
            self.model.layers,
            [metric.label for metric in self.model.metrics],
            self.plugins,
            self.device,
        )
        return digest(self.fingerprint.key, asdict(self.model.info), asdict(self.dataset), asked)

    def result(self, layer: str, scores: list[Score], model: ModelInfo) -> Result:
        """A row of this job, with the command that makes it again."""
        model = replace(model, layer=layer, label=label(model.name, layer, model.params))
        metrics = [metric.label for metric in self.model.metrics]
        again = command(
            model.label, self.dataset.source, metrics, self.plugins, self.device, self.dataset.view
        )
        provenance = Provenance(
            command=again if all(self.origins) and self.dataset.source else "",
            plugins=list(self.plugins),
            device=self.device,
            created=datetime.now(UTC).isoformat(timespec="milliseconds"),
        )
        return Result(model, self.dataset, scores, provenance)

    def no_scores(self, error: BaseException) -> list[Score]:
        status = UNAVAILABLE if isinstance(error, Unavailable) else FAILED
        status = NOT_APPLICABLE if isinstance(error, NotApplicable) else status
        reason = describe(error)
        return [
            Score(*cell, m.label, status, reason) for cell in self.cells for m in self.model.metrics
        ]

    def failure(self, error: BaseException) -> "JobResult":
        """The result of a job that gave no row at all."""
        known = self.model.spec.layers
        layers = self.model.layers or ((*known, BEST) if known else ("",))
        results = [
            self.result(layer, self.no_scores(error), replace(self.model.info, depth=depth))
            for depth, layer in enumerate(layers)
        ]
        trace = "".join(traceback.format_exception(error))
        misuse = isinstance(error, InputError)
        return JobResult([result.to_bytes() for result in results], misuse=misuse, trace=trace)


@dataclass(frozen=True)
class JobResult:
    """Each row's result file; or an `estimate`, from a dry run or a job too large for its share.

    `misuse` is a user's mistake.
    """

    files: Sequence[bytes] = ()
    cacheable: bool = False
    estimate: Estimate | None = None
    misuse: bool = False
    trace: str = ""
    cached: bool = False
