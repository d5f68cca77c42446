"""Execute one job in this process: the protocol, with what a run adds around it."""

import time
from contextlib import ExitStack
from dataclasses import replace
from typing import cast

from threadpoolctl import threadpool_limits

from benchmark_core import machine
from benchmark_core.data.prepared import PreparedDataset
from benchmark_core.errors import ContractError
from benchmark_core.fingerprint import digest
from benchmark_core.plugin_api.contract import metric_fingerprint
from benchmark_core.plugin_api.learner import Learner
from benchmark_core.plugin_api.loaded_metric import build_metric
from benchmark_core.plugin_api.loaded_model import defaults
from benchmark_core.plugin_api.metric import Metric, TuningMetric
from benchmark_core.plugin_api.registry import Registry
from benchmark_core.plugin_api.settings import settings_kept
from benchmark_core.plugin_api.specs import MetricSpec, ReadoutSpec
from benchmark_core.protocol.ceilings import Band
from benchmark_core.protocol.evaluate import evaluate
from benchmark_core.protocol.requested_model import RequestedModel
from benchmark_core.protocol.scores import cells, things
from benchmark_core.protocol.tuning_scores import Scorer, why_unscorable
from benchmark_core.protocol.unit_tuning import LAYER_BYTES
from benchmark_core.protocol.workspace import Progress, Store, Workspace
from benchmark_core.request import DEFAULT_READOUT, DEFAULT_TUNING_METRIC
from benchmark_core.results.result import BEST, FAILED, RDM_FIXED, VALIDATION_R, MetricInfo
from benchmark_core.running.cache import Cache, in_memory
from benchmark_core.running.choices import Choice
from benchmark_core.running.job import Job, JobResult
from benchmark_core.running.memory import BASE, Estimate, estimate
from benchmark_core.running.model_fingerprint import (
    ModelFingerprint,
    code_of,
    declared,
    harness_digest,
    harness_key,
    source_digests,
)
from benchmark_core.running.probe import check_same, portable_behaviour, probe
from benchmark_core.running.selection import select_metrics
from benchmark_core.running.stored_arrays import stored_arrays, stored_histograms


def take_fingerprint(
    job: Job, data: PreparedDataset, progress: Progress
) -> ModelFingerprint | JobResult:
    """Of a model that we don't ship: what it declares and what it does. Or else its failure."""
    try:
        with job.model.requested(job.device) as model:
            known = declared(model.spec, job.model.origin, model.settings)
            exact, behaviour = probe(model, data, for_cache=job.cache)
            return replace(known, key=known.key and digest(known.key, exact), behaviour=behaviour)
    except (Exception, SystemExit) as error:
        return job.failure(error)


def execute(
    job: Job, data: PreparedDataset, progress: Progress, dry_run: bool = False
) -> JobResult:
    """Whatever the job raises becomes its rows' reason."""
    try:
        with job.model.requested(job.device) as model, ExitStack() as stack:
            metrics = {own.label: _load_metric(own, stack) for own in job.model.metrics}
            if job.shipped:  # whatever is worth threads runs side by side
                stack.enter_context(threadpool_limits(1, "blas"))
            return _execute(job, model, metrics, data, progress, dry_run)
    except (Exception, SystemExit) as error:
        return job.failure(error)


def default_ceilings(
    data: PreparedDataset, registry: Registry, cache: bool
) -> dict[tuple[str, str, str], Band]:
    """The bands of validation r and of the RDM metrics, or else of tuning, by area, subset and
    metric."""
    if data.histograms:
        (choice,) = select_metrics([DEFAULT_TUNING_METRIC], registry)
        metric = cast(TuningMetric, build_metric(choice.spec, {}))
        bands = Scorer(choice.label, metric, data.histograms, _ceilings(data, cache)).bands
        return {(data.areas[0], subset, choice.label): own for subset, own in bands.items()}
    choices = select_metrics([VALIDATION_R, RDM_FIXED], registry)
    metrics = {own.label: build_metric(own.spec, {}) for own in choices}
    ridge = Learner.of_readout(registry.find(ReadoutSpec, DEFAULT_READOUT).spec, {}, trusted=True)
    workspace = Workspace(ceilings=dict.fromkeys(metrics, _ceilings(data, cache)))
    return {
        cell.where: cell.band() if cell.parts else Band()
        for cell in cells(data, metrics, ridge, workspace)
    }


def _ceilings(data: PreparedDataset, cache: bool, readout: str = DEFAULT_READOUT) -> Store:
    scope = digest(data.fingerprints, harness_key(), readout)
    return Cache("ceilings", scope) if cache else in_memory(scope)


def _execute(
    job: Job,
    model: RequestedModel,
    metrics: dict[str, tuple[Metric, MetricInfo]],
    data: PreparedDataset,
    progress: Progress,
    dry_run: bool,
) -> JobResult:
    start = time.perf_counter()
    known = declared(model.spec, job.model.origin, model.settings)
    workspace = Workspace(job.memory or machine.memory(), progress)
    scorers = {name: metric for name, (metric, _) in metrics.items()}
    needed = _estimate(model, data, scorers, workspace)
    if dry_run or (job.memory and needed.memory > job.memory):
        return JobResult(estimate=needed)
    needed.refuse_past(workspace.memory)
    workspace.fits_at_once, workspace.threads = needed.fits_at_once, needed.threads
    _check_reproducible(job, model, known, data)
    code = source_digests(known.modules)
    behaviour = {} if job.model.shipped else portable_behaviour(model, data)

    if job.cache and job.fingerprint and not job.remote:
        workspace.features = Cache("features", digest(job.fingerprint.key, job.device))
    is_own = model.ceiling_readout is model.readout
    if (ceiling := job.model.readout if is_own else job.model.default_readout).shipped:
        store = _ceilings(data, job.cache, ceiling.label)
        workspace.ceilings = {own.label: store for own in job.model.metrics if own.shipped}
    tables = evaluate(model, data, scorers, workspace)

    readout, info = job.model.readout, replace(job.model.info, defaults=defaults(model.spec))
    info = replace(info, stored_features=model.first.stimulus_ids is not None)
    if model.first.encodes:  # it took no readout, so its label names none
        info = replace(info, params=job.model.own_params)
    elif readout.origin and not readout.shipped:
        modules = source_digests(code_of(None, readout.origin).modules)
        code |= {f"readout {name}": own for name, own in modules.items()}
    seconds = workspace.seconds | {"total": time.perf_counter() - start}
    depths = {layer: k for k, layer in enumerate((*model.first.layers, BEST))}

    files, failed = [], False
    for row, table in tables.items():
        problem = table.predictions.problem
        scores = job.no_scores(problem) if problem else table.scores
        result = job.result(row, scores, replace(info, depth=depths.get(row, 0)))
        provenance = replace(
            result.provenance,
            code=code,
            weights={path.name: content for path, content in known.files.items()},
            harness=harness_digest(),
            libraries=known.libraries,
            behaviour=behaviour,
        )
        result = replace(
            result,
            provenance=provenance,
            seconds=seconds,
            choices={
                k: dict(counts.most_common()) for k, counts in table.predictions.choices.items()
            },
            arrays={} if problem else table.draws | stored_arrays(table.predictions, data, scorers),
            histograms=stored_histograms(table.predictions, data),
            metrics={name: own for name, (_, own) in metrics.items()},
        )
        files.append(result.to_bytes())
        failed |= result.status == FAILED
    # A file that was edited during the job may or may not have been seen by it.
    steady = declared(model.spec, job.model.origin, model.settings).key == known.key
    return JobResult(files, cacheable=steady and not failed)


def _estimate(
    model: RequestedModel, data: PreparedDataset, metrics: dict[str, Metric], workspace: Workspace
) -> Estimate:
    if not data.histograms:
        return estimate(model, data, workspace)
    if why_unscorable(model, metrics):  # it will be shown nothing
        return Estimate(BASE)
    recorded = LAYER_BYTES * len(model.available_layers(model.first))
    return Estimate(estimate(model, data, workspace).memory + recorded)


def _load_metric(choice: Choice[MetricSpec], stack: ExitStack) -> tuple[Metric, MetricInfo]:
    with settings_kept(of_torch=True):
        spec = stack.enter_context(choice.loaded())
        metric, code = build_metric(spec, choice.params), ""
    if not choice.shipped:
        modules = code_of(spec, choice.origin).modules if choice.origin else {}
        code = digest(source_digests(modules), metric_fingerprint(metric, choice.label))
    title = (metric.title or spec.title or spec.name) + choice.label.removeprefix(spec.name)
    return metric, MetricInfo(title, things(metric), spec.description, code)


def _check_reproducible(
    job: Job, model: RequestedModel, known: ModelFingerprint, data: PreparedDataset
) -> None:
    """It must be the model that was fingerprinted, and the same again if it is built again."""
    expected = job.fingerprint
    if expected and sorted(known.files.values()) != sorted(expected.files.values()):
        where = "are not the same on the cluster" if job.remote else "changed as the job began"
        raise ContractError(f"Its files {where}: {', '.join(p.name for p in expected.files)}.")
    if job.model.shipped:
        return
    # A GPU's rounding is far coarser than the tolerances, which are measured between CPUs.
    tolerance = 10 * model.spec.tolerance if job.device == "cpu" else 0.05
    found = probe(model, data)[1]
    if expected:
        check_same(expected.behaviour, found, tolerance, job.remote)
    check_same(found, probe(replace(model), data, fit=False)[1], tolerance)
