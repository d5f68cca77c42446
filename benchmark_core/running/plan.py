"""Load the datasets, and turn a selection into jobs, with the results that are known already."""

import logging
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmark_core.data.prepared import ALL, PreparedDataset
from benchmark_core.errors import ContractError, Unavailable
from benchmark_core.plugin_api.loaded_model import search_settings
from benchmark_core.results.folder import holds_other_view, label_for
from benchmark_core.results.result import DatasetInfo
from benchmark_core.running.cache import Cache
from benchmark_core.running.choices import Choice, DatasetChoice, ModelChoice
from benchmark_core.running.job import Job, JobResult
from benchmark_core.running.model_fingerprint import ModelFingerprint, declared
from benchmark_core.running.outline import store_outline, stored_outline
from benchmark_core.running.selection import Selection

log = logging.getLogger("v1bench")


@dataclass
class Task:
    """A job, with its data if it has to run, and its result once there is one.

    `loads` is False if its dataset is missing or broken.
    """

    job: Job
    dataset: DatasetChoice
    loads: bool
    data: PreparedDataset | None = None
    result: JobResult | None = None

    def look_up(self, found: ModelFingerprint | JobResult) -> None:
        """Take the model's fingerprint, or its failure, and then its results if they are cached."""
        if isinstance(found, JobResult):
            self.result = found
            return
        self.job = replace(self.job, fingerprint=found)
        if (key := self.job.key) and (files := Cache("results").get(key)):
            self.result = JobResult([file.tobytes() for file in files.values()], cached=True)

    def remember(self, result: JobResult) -> None:
        if (key := self.job.key) and result.cacheable:
            files = {str(k): np.frombuffer(file, np.uint8) for k, file in enumerate(result.files)}
            Cache("results").put(key, files)


def plan(selection: Selection, device: str, cache: bool, folder: Path | None = None) -> list[Task]:
    """Bad data raises here, before any model has run. `folder` is where the results will go."""
    fingerprints = list(map(_fingerprint_if_shipped, selection.models))
    labels, taken = Counter(dataset.info.label for dataset in selection.datasets), set[str]()
    tasks = []
    for dataset in selection.datasets:
        load = partial(dataset.load, cache=cache)
        data, problem = None, None
        try:
            if not (outline := stored_outline(dataset, cache)):
                data, info = load()
                outline = store_outline(dataset, data, info, cache)
            info, cells = outline
        except (Unavailable, ContractError) as error:
            problem, info, cells = error, dataset.info, [("", ALL)]
        info = _distinct(info, dataset, labels[info.label] > 1, taken, folder)
        taken.add(info.label)
        for model, fingerprint in zip(selection.models, fingerprints, strict=True):
            model = model.on(info)
            entries: list[Choice] = [model, dataset, model.readout, *model.metrics]
            files = list(
                dict.fromkeys(e.origin.name for e in entries if e.origin and e.origin.file)
            )
            job = Job(model, info, cells, files, device, cache)
            tasks.append(task := Task(job, dataset, loads=not problem))
            if isinstance(found := problem or fingerprint, Exception):
                task.result = job.failure(found)
            elif found is not None:
                task.look_up(found)
            if not task.result:
                task.data = data = data or load()[0]
    # A worker serves one plugin, and is sent each dataset once.
    order = [model.origin for model in selection.models]
    return sorted(tasks, key=lambda task: order.index(task.job.model.origin))


def _fingerprint_if_shipped(model: ModelChoice) -> ModelFingerprint | Exception | None:
    """Any other model has to be built and probed, which happens in a worker."""
    if model.problem:
        return ContractError(model.problem)
    try:
        settings = search_settings(model.spec, model.own_params)
        return declared(model.spec, model.origin, settings) if model.shipped else None
    except Exception as error:  # its weights are missing, or its parameters are wrong
        return error


def _distinct(
    info: DatasetInfo, dataset: DatasetChoice, shared: bool, taken: set[str], folder: Path | None
) -> DatasetInfo:
    """Two datasets of one name, in a run or in its folder, are told apart by their folders."""
    parents = dataset.path.resolve().parts[1:-1] if dataset.path else ()
    longer = ["/".join([*parents[-k:], info.label]) for k in range(1, min(len(parents), 2) + 1)]
    names = [*longer[:1], info.label] if shared else [info.label, *longer[:1]]
    displaced = folder and not shared and label_for(info, [info.label, ""], folder) != info.label
    if folder and displaced and holds_other_view(folder, info):
        names.insert(1, f"{info.label} ({info.view} view)")
    names += [*longer[1:], *(f"{info.label} ({k})" for k in range(2, 200))]
    name = label_for(info, [name for name in names if name not in taken], folder)
    if name != info.label and not shared:
        log.warning("%s holds other data called %s, so this is %s.", folder, info.label, name)
    return replace(info, label=name)
