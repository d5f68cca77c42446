"""A model, dataset, readout or metric as the user chose it: a plugin's entry, with parameters."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Generic

from benchmark_core.data import guards
from benchmark_core.data.dataset import Dataset
from benchmark_core.data.histograms import neurons_in
from benchmark_core.data.prepare import prepare
from benchmark_core.data.prepared import PreparedDataset
from benchmark_core.data.selection import SELECTORS, select_units
from benchmark_core.data.view import WHOLE, declared_view
from benchmark_core.devices import check_device, full_precision
from benchmark_core.errors import ContractError, InputError, V1benchError, describe
from benchmark_core.fingerprint import digest
from benchmark_core.plugin_api.learner import Learner
from benchmark_core.plugin_api.loaded_model import call_factory, factory_parameters
from benchmark_core.plugin_api.registry import Entry, S
from benchmark_core.plugin_api.settings import settings_kept
from benchmark_core.plugin_api.specs import DatasetSpec, MetricSpec, ModelSpec, Params, ReadoutSpec
from benchmark_core.protocol.requested_model import RequestedModel
from benchmark_core.request import label
from benchmark_core.results.result import DatasetInfo, ModelInfo
from benchmark_core.running.found_views import describe_views, viewed, views_digest


@dataclass(frozen=True, kw_only=True)
class Choice(Entry[S], Generic[S]):
    params: dict[str, Any] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return label(self.spec.name, "", self.params)


@dataclass(frozen=True, kw_only=True)
class ModelChoice(Choice[ModelSpec]):
    """`params` are as on the row's label, and `readout_key` is the one that names the readout.

    `layers` are the rows asked for, or None for all. `named` is False for a suite's members.
    `problem` is why a model can't be loaded. `tuning_metrics`, if any, take the place of `metrics`
    on a dataset of histograms.
    """

    readout: Choice[ReadoutSpec]
    default_readout: Choice[ReadoutSpec]
    metrics: Sequence[Choice[MetricSpec]] = ()
    tuning_metrics: Sequence[Choice[MetricSpec]] = ()
    readout_key: str = "readout"
    layers: tuple[str, ...] | None = None
    named: bool = True
    named_layers: tuple[str, ...] = ()
    problem: str = ""

    @property
    def own_params(self) -> dict[str, Any]:
        return {key: value for key, value in self.params.items() if key != self.readout_key}

    @property
    def info(self) -> ModelInfo:
        spec = self.spec
        return ModelInfo(
            self.label,
            spec.name,
            params=self.params,
            family=spec.family or spec.name,
            description=spec.description,
            citation=spec.citation,
            tolerance=spec.tolerance,
        )

    def on(self, dataset: DatasetInfo) -> "ModelChoice":
        """With the metrics that this dataset gets."""
        own = dataset.histograms and self.tuning_metrics
        return replace(self, metrics=own or self.metrics)

    @contextmanager
    def requested(self, device: str = "cpu") -> Iterator[RequestedModel]:
        """The model and its readout, imported into this process."""
        if self.problem:
            raise ContractError(self.problem)
        check_device(device)
        with ExitStack() as stack:
            with settings_kept():  # the model may need what it sets in torch
                spec = stack.enter_context(self.loaded())
            with settings_kept(of_torch=True):
                readout = stack.enter_context(self.readout.loaded())
                own = Learner.of_readout(readout, self.readout.params, self.readout.shipped)
            default = Learner.of_readout(self.default_readout.spec, {}, trusted=True)
            stack.enter_context(full_precision())
            yield RequestedModel(
                spec, self.own_params, self.layers, own, default, device, self.shipped
            )


@dataclass(frozen=True, kw_only=True)
class DatasetChoice(Choice[DatasetSpec]):
    """`source` is what was typed, or "" for an object. `title` replaces its usual label.

    A `view` of "full" overrides the dataset's own.
    """

    source: str = ""
    named: bool = True
    title: str = ""
    view: str = "auto"

    @property
    def info(self) -> DatasetInfo:
        spec, file = self.spec, self.path or (self.origin and self.origin.file)
        place = [str(file and file.resolve()), self.label, *[self.view] * (self.view != "auto")]
        location = digest(*place) if self.source else ""
        name = self.title or self.label
        return DatasetInfo(
            name,
            self.source,
            spec.simulated,
            spec.description,
            spec.citation,
            location=location,
            view=self.view,
        )

    def read(self) -> Dataset:
        with self._reported():
            dataset = self.call(_read, self.params)
        return replace(
            dataset, name=self.info.label, simulated=dataset.simulated or self.spec.simulated
        )

    def load(self, cache: bool = True) -> tuple[PreparedDataset, DatasetInfo]:
        """Read, prepare and check it, and find its views."""
        return self.prepared(self.read(), guards.refuse, cache)

    def prepared(
        self, dataset: Dataset, heed: Callable[[list[guards.Finding]], None], cache: bool
    ) -> tuple[PreparedDataset, DatasetInfo]:
        """`load`, for a dataset that is read already. `heed` is given what the guards find."""
        with self._reported():
            data = prepare(dataset)
            heed(findings := [] if data.histograms else guards.check(dataset, data))
            view = WHOLE if self.view == "full" else declared_view(dataset.view)
        data = viewed(data, view, cache)
        subjects = {str(subject) for own in data.session_groups for subject in own.subject}
        info = replace(
            self.info,
            simulated=data.simulated,
            fingerprints=data.fingerprints | {"view": views_digest(data)},
            shown=describe_views(data),
            stimuli=len(data.stimuli),
            units=sum(len(own.unit) for own in data.session_groups),
            subjects=len(subjects.union(*(own.subjects for own in data.rdm_sets))),
            excluded=data.excluded,
            warnings=[finding.text for finding in findings if finding.warns],
        )
        if data.histograms:  # its stimuli are only samples, and not every study names its animals
            neurons = neurons_in([own for own in data.histograms if own.ranked])
            info = replace(info, histograms=True, stimuli=0, units=neurons)
        return data, info

    @contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.source or self.spec.name}: {error}") from error
        except Exception as error:
            if isinstance(error, V1benchError) and not isinstance(error, ContractError):
                raise
            raise ContractError(f"{self.info.label} failed to load: {describe(error)}") from error


def _read(spec: DatasetSpec, params: Params) -> Dataset:
    """A factory that names a selector, such as `session`, applies it itself."""
    selectors = {
        k: params[k] for k in SELECTORS if k in params and k not in factory_parameters(spec)
    }
    own = {key: value for key, value in params.items() if key not in selectors}
    dataset = call_factory(spec.load_factory(), own, spec.name, also=SELECTORS)
    if not isinstance(dataset, Dataset):
        raise ContractError(f"it gave {type(dataset).__name__}, not a Dataset.")
    return select_units(dataset, **selectors) if selectors else dataset
