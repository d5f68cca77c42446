"""Work that runs side by side gives the results that it gives in turn, within the memory."""

import threading
import time
import weakref

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

import benchmark_core as bc
from benchmark_core.machine import GB
from benchmark_core.parallel import side_by_side
from benchmark_core.plugin_api import loaded_model
from benchmark_core.running import dispatch
from benchmark_core.scoring import ridge_path
from benchmark_core.scoring.gram import gram_matrix


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")


def test_results_keep_their_order_and_idle_threads_help():
    three_at_once = threading.Barrier(3, timeout=20)

    def inner(k):
        if k < 3:
            three_at_once.wait()
        return k * k

    (squares,) = side_by_side(lambda n: list(side_by_side(inner, range(n))), [20])
    assert squares == [k * k for k in range(20)]


@pytest.mark.parametrize("limit", [1, 2])
def test_the_limit_holds_for_nested_work(limit):
    def inner(k):
        time.sleep(0.002)
        return threading.get_ident()

    nested = side_by_side(lambda k: set(side_by_side(inner, range(5))), range(5), limit)
    assert len(set().union(*nested)) == limit


def test_an_error_stops_the_rest_and_the_libraries_get_their_threads_back():
    def libraries():
        blas = {own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"}
        return blas, torch.get_num_threads()

    seen, before = [], torch.get_num_threads()
    torch.set_num_threads(2)
    with threadpool_limits(2, "blas"):
        with pytest.raises(ZeroDivisionError):
            list(side_by_side(lambda k: seen.append(libraries()) or 1 / k, range(1000)))
        assert libraries() == ({2}, 2)
    torch.set_num_threads(before)
    assert 0 < len(seen) <= 6 and all(own == ({1}, 1) for own in seen)


def test_finished_work_is_freed_while_the_pool_is_busy():
    def outer(k):
        item, closed_over = np.zeros(3), np.zeros(3)
        watched = weakref.ref(item), weakref.ref(closed_over)
        list(side_by_side(closed_over.__add__, [item]))
        del item, closed_over
        return [own() is None for own in watched]

    assert list(side_by_side(outer, [0], threads=1)) == [[True, True]]


def test_a_gram_matrix_in_tiles(monkeypatch):
    monkeypatch.setattr(ridge_path, "CHUNK_ROWS", 7)
    x, probes = np.random.default_rng(0).random((2, 20, 20))
    columns = [slice(0, 9), slice(9, 20)]
    gram, sums = gram_matrix(lambda rows, own: x[rows, own], 20, columns, probes=probes)
    np.testing.assert_allclose(gram, x @ x.T)
    np.testing.assert_allclose(sums, x @ probes)


def test_the_number_of_cores_changes_no_bit(recording, monkeypatch):
    data, scores = recording(n=700, side=20, subjects=1), []
    for cores in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", cores)
        scores.append(bc.fit("pixels", data, view="full").predict(data.images))
    np.testing.assert_array_equal(*scores)


@pytest.mark.parametrize(
    ("declared", "gigabytes", "expected"), [(False, 20, 1), (True, 20, 3), (True, 5, 2)]
)
def test_fits_run_at_once_only_if_allowed_and_there_is_memory(
    declared, gigabytes, expected, recording, monkeypatch
):
    monkeypatch.setenv("V1BENCH_MEMORY_GB", str(gigabytes))
    running, most = set(), []

    class Large(bc.EncodingModel):
        thread_safe = declared

        def working_bytes(self, shape, stimuli, units):
            return 2 * GB

        def fit(self, images, responses):
            running.add(self)
            time.sleep(0.05)
            most.append(len(running))
            running.remove(self)
            self.ridge = bc.kernel_ridge(images[:, 0] @ images[:, 0].T, responses)
            self.first = images[:, 0]

        def predict(self, images):
            return self.ridge.predict(images[:, 0] @ self.first.T)

    assert bc.run(Large, recording(), metrics="validation_r", progress=False).exit_code == 0
    assert max(most) == expected


def test_a_job_too_large_for_its_share_runs_alone(project, monkeypatch):
    monkeypatch.setenv("V1BENCH_MEMORY_GB", "1.2")
    monkeypatch.setattr(dispatch, "LEAST_SHARE", GB // 2)
    batches, in_workers = [], dispatch.Dispatcher._in_workers

    def recorded(self, tasks, display, count=1, memory=None):
        batches.append(([task.job.model.label for task in tasks], count))
        return in_workers(self, tasks, display, count, memory)

    monkeypatch.setattr(dispatch.Dispatcher, "_in_workers", recorded)
    models = ["noise[units=600000]", "pixels"]
    run = bc.run(models, "data.npz", metrics="validation_r", progress=False)
    assert run.exit_code == 0 and run.table.score.notna().all()
    assert batches == [(models, 2), (models[:1], 1)]


@pytest.mark.parametrize("allowed", [False, True])
def test_large_inputs_are_halved_only_if_the_model_allows(allowed, recording, monkeypatch):
    monkeypatch.setattr(loaded_model, "HALVE_BYTES", 1000)

    class Mean(bc.EncodingModel):
        half_precision = allowed

        def fit(self, images, responses):
            self.given, self.mean = images.dtype, responses.mean(axis=0)

        def predict(self, images):
            return np.tile(self.mean, (len(images), 1))

    fitted = bc.fit(Mean, recording(subjects=1))
    assert fitted.model.given == (np.float16 if allowed else np.float32)
