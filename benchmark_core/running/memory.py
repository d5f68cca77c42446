"""How much memory and scratch disk a job will take, from its layers' shapes alone."""

import math
import shutil
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmark_core import machine
from benchmark_core.data.prepared import PreparedDataset
from benchmark_core.errors import V1benchError
from benchmark_core.machine import GB
from benchmark_core.paths import cache_dir
from benchmark_core.plugin_api.learner import Learner
from benchmark_core.plugin_api.readout import kernel_is_smaller
from benchmark_core.protocol.feature_matrix import BLOCK_COLUMNS
from benchmark_core.protocol.layers import KEEP_BYTES
from benchmark_core.protocol.maps import READ_BYTES, reduced_shape, why_no_map
from benchmark_core.protocol.requested_model import RequestedModel
from benchmark_core.protocol.workspace import Workspace
from benchmark_core.scoring.ridge_path import CHUNK_ROWS

BASE = GB // 2  # the interpreter and its libraries


@dataclass(frozen=True)
class Estimate:
    """In bytes, with this many `fits_at_once` and `threads`.

    An encoding model without `working_bytes` is taken to make four float64 copies of its data.
    """

    memory: int
    disk: int = 0
    fits_at_once: int = 1
    threads: int | None = None

    def refuse_past(self, limit: int) -> None:
        if self.memory > limit:
            raise V1benchError(
                f"This job needs about {self.memory / GB:.1f} GB of memory and may use "
                f"{limit / GB:.1f} GB. Lower the input size or the number of stimuli; "
                "V1BENCH_MEMORY_GB sets the limit."
            )
        if self.disk:
            cache_dir().mkdir(parents=True, exist_ok=True)
            if self.disk > (free := shutil.disk_usage(cache_dir()).free):
                raise V1benchError(
                    f"This job needs {self.disk / GB:.1f} GB of scratch disk, and {cache_dir()} "
                    f"has {free / GB:.1f} GB. Name fewer layers, or move V1BENCH_CACHE."
                )


def estimate(model: RequestedModel, data: PreparedDataset, workspace: Workspace) -> Estimate:
    """From one image, through each setting."""
    n = max(map(len, data.stimulus_sets))
    cells = [sessions.responses.size for sessions in data.session_groups] or [0]
    candidates = len(model.settings) * max(1, len(model.needed_layers(model.first)))
    fixed = BASE + getattr(data.stimuli.images, "nbytes", 0) + 8 * sum(cells) + 40 * max(cells)
    fixed += 8 * candidates * (sum(cells) + sum(own.rdms.size for own in data.rdm_sets))

    shared = each_fit = disk = fits = 0
    for loaded in map(model.load, model.settings):
        (image,) = loaded.present(data.stimuli, np.arange(1))
        layers, learner = model.available_layers(loaded), model.learner(loaded.setting)
        shapes = (
            [own.shape[1:] for own in loaded.features(image, layers).values()] if layers else []
        )
        sizes = np.cumsum(sorted(4 * n * math.prod(shape) for shape in shapes) or [0])
        held = int(sizes[sizes <= workspace.feature_memory].max(initial=0))
        under_way = 2 * machine.threads() if loaded.thread_safe else 1
        batches = int(sizes[-1]) * min(under_way * loaded.batch_size, n) // n
        shared, disk = max(shared, held + batches), max(disk, int(sizes[-1]) - held)
        for sessions in data.session_groups:
            populations = learner.populations(sessions)
            train = max(len(train) for train, _ in sessions.splits)
            size = n, train, max(map(len, populations))
            if loaded.encodes:
                row = loaded.transform(image)[0]
                row = row.astype(loaded.stored_type(row, n))
                # Each setting's inputs wait for the choice among them.
                needs = [_encoding_bytes(loaded.model, row, *size, len(model.settings))]
            else:
                needs = [_readout_bytes(learner, shape, *size) for shape in shapes]
            for given, own in needs:
                shared, each_fit = max(shared, held + given), max(each_fit, own)
            fits = max(fits, len(populations) * len(sessions.splits) * learner.thread_safe)
    room = workspace.memory - fixed - shared
    at_once = max(1, min(room // max(each_fit, 1), machine.threads(), fits))
    # A thread without a fit of its own helps with another's: a matrix or two, and some blocks.
    each_helper = min(each_fit // 2, 12 * n * n + GB // 4) if fits else 0
    room -= at_once * each_fit
    helpers = max(0, min(room // max(each_helper, 1), machine.threads() - at_once))
    working = at_once * each_fit + helpers * each_helper
    return Estimate(fixed + shared + working, disk, at_once, at_once + helpers)


def _encoding_bytes(
    model: Any, row: np.ndarray, n: int, train: int, units: int, settings: int
) -> tuple[int, int]:
    """For the inputs that all fits share, and for each fit."""
    own = _declared(model, row.shape, train, units) or 32 * train * (row.size + units)
    return n * row.nbytes * settings, train * row.nbytes + own


def _readout_bytes(
    readout: Learner, shape: tuple[int, ...], n: int, train: int, units: int
) -> tuple[int, int]:
    """For the layer in the form that it needs, and for each fit."""
    width = math.prod(shape)
    if readout.needs == "maps":
        if why_no_map("", shape):
            return 0, 0
        shape = reduced_shape(shape)
        whole, own = 4 * n * math.prod(shape) + 3 * READ_BYTES, 4 * train * math.prod(shape)
    elif readout.needs == "features":
        whole, own = 4 * n * width, 20 * train * width  # scikit-learn copies them, in float64
    elif readout.needs == "kernel" or kernel_is_smaller(n, width):
        tiles = 8 * min(n, CHUNK_ROWS) * min(width, BLOCK_COLUMNS) * machine.threads()
        whole, own = 4 * n * n + tiles, 4 * train * train
        # The kernel is summed in float64, before any fit.
        return whole, max(8 * n * n, own + _declared(readout.make(), shape, train, units))
    else:
        whole, own = min(4 * n * width, KEEP_BYTES), 0
    return whole, own + _declared(readout.make(), shape, train, units)


def _declared(learner: Any, shape: tuple[int, ...], stimuli: int, units: int) -> int:
    working_bytes = getattr(learner, "working_bytes", None)
    return working_bytes(shape, stimuli, units) if working_bytes else 0
