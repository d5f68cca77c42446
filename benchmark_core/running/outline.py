"""What a run must know of a dataset to look up its results.

A shipped simulation depends on nothing but its code, so its outline is cached, and it is simulated
only if some job has to run. Any other dataset is read each time, since its files may have changed.
"""

import json
from dataclasses import asdict

import numpy as np

from benchmark_core.data.prepared import PreparedDataset
from benchmark_core.fingerprint import digest, file_digest
from benchmark_core.results.result import DatasetInfo
from benchmark_core.running.cache import Cache
from benchmark_core.running.choices import DatasetChoice
from benchmark_core.running.model_fingerprint import code_of, harness_key

Outline = tuple[DatasetInfo, list[tuple[str, str]]]  # with each (area, subset)


def stored_outline(dataset: DatasetChoice, cache: bool) -> Outline | None:
    if cache and (key := _key(dataset)) and (entry := Cache("outlines").get(key)):
        info, cells = json.loads(str(entry["json"]))
        return DatasetInfo(**info), [(area, subset) for area, subset in cells]
    return None


def store_outline(
    dataset: DatasetChoice, data: PreparedDataset, info: DatasetInfo, cache: bool
) -> Outline:
    cells = [(area, subset) for area in data.areas for subset in data.subsets]
    if cache and (key := _key(dataset)):
        Cache("outlines").put(key, {"json": np.array(json.dumps([asdict(info), cells]))})
    return info, cells


def _key(dataset: DatasetChoice) -> str | None:
    if dataset.path or not (dataset.origin and dataset.shipped and dataset.spec.simulated):
        return None
    sources = [file_digest(path) for path in code_of(dataset.spec, dataset.origin).modules.values()]
    return digest(sources, harness_key(), asdict(dataset.info))
