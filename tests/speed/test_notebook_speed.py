"""AlexNet's layers on real recordings: v1bench against the notebook that a competent user writes.

The notebook runs one forward pass with hooks, computes each layer's kernel once for all folds, and
ranks each RDM once a draw for all the layers together. It is handed the decoded data for free.
"""

import os
import time
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
import torch
from himalaya.kernel_ridge import KernelRidgeCV
from rsatoolbox.inference import boot_noise_ceiling
from rsatoolbox.rdm import RDMs, compare
from safetensors.torch import load_file
from scipy.spatial.distance import squareform
from sklearn.metrics.pairwise import linear_kernel
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut
from threadpoolctl import threadpool_limits
from torch import nn

import benchmark_core as bc
from benchmark_core import machine
from benchmark_core.data.prepare import prepare

HOOKS = {
    "conv1": 1,
    "pool1": 2,
    "conv2": 4,
    "pool2": 5,
    "conv3": 7,
    "conv4": 9,
    "conv5": 11,
    "pool5": 12,
}


def activations(images):
    def stage(*shape):
        return nn.Conv2d(*shape), nn.ReLU(inplace=True)

    pools = [nn.MaxPool2d(3, 2) for _ in range(3)]
    network = nn.Sequential(
        *stage(3, 64, 11, 4, 2), pools[0], *stage(64, 192, 5, 1, 2), pools[1],
        *stage(192, 384, 3, 1, 1), *stage(384, 256, 3, 1, 1), *stage(256, 256, 3, 1, 1), pools[2],
    ).eval()  # fmt: skip
    weights = load_file(os.environ["V1BENCH_ALEXNET_WEIGHTS"])
    network.load_state_dict({key.removeprefix("features."): w for key, w in weights.items()})
    batches = defaultdict(list)
    for name, index in HOOKS.items():
        network[index].register_forward_hook(
            lambda m, i, out, n=name: batches[n].append(out.flatten(1))
        )
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    with torch.no_grad():
        for batch in torch.from_numpy(images).split(64):
            batch = batch[:, None] if batch.ndim == 3 else batch.permute(0, 3, 1, 2)
            batch = nn.functional.interpolate(batch / 255, 224, mode="bilinear", antialias=True)
            network((batch - mean) / std)
    for name in HOOKS:
        yield name, torch.cat(batches.pop(name)).numpy()


def cross_predict(features, responses, groups):
    kernel = linear_kernel(features - features.mean(axis=0))
    alphas = np.geomspace(1e-4, 1e4, 20) * kernel.diagonal().mean()
    predictions = np.zeros_like(responses)
    for train, test in bc.folds(groups):
        inner = LeaveOneGroupOut() if len(set(groups)) <= 10 else GroupKFold(5)
        model = KernelRidgeCV(
            alphas,
            kernel="precomputed",
            fit_intercept=True,
            cv=list(inner.split(train, groups=groups[train])),
            solver_params={"local_alpha": False},
        )
        scale, gram = responses[train].std(axis=0) + 1e-9, kernel[np.ix_(train, train)]
        model.fit(gram, (responses[train] / scale).astype(np.float32))
        held_out = model.predict(kernel[np.ix_(test, train)])
        predictions[test] = (held_out - model.predict(gram).mean(axis=0)) * scale
    return predictions


def correlations(a, b):
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    return (a * b).sum(axis=0) / (np.sqrt((a * a).sum(axis=0) * (b * b).sum(axis=0)) + 1e-30)


def session_scores(images, block, rdm_rows, rng, draws):
    """For each metric, (1 + draw, layer); and the ceilings."""
    responses, groups = block.responses, block.groups
    own = [block.subject == name for name in np.unique(block.subject)]
    others = [~mask for mask in own] if len(own) > 1 else own

    def rdm(patterns):
        square = 1 - np.corrcoef(patterns[rdm_rows], dtype=patterns.dtype)
        square[groups[rdm_rows, None] == groups[rdm_rows]] = np.nan
        return square

    fixed, predictions = [], []
    for _, features in activations(images):
        fixed.append(rdm(features))
        predictions.append(cross_predict(features, responses, groups))
    neural = [rdm(responses[:, mask]) for mask in own]
    fitted = [[rdm(p[:, mask]) for p in predictions] for mask in others]

    ceilings = {}
    if len(own) > 1:
        condensed = np.array([squareform(square, checks=False) for square in neural])
        ceilings["rdm"] = boot_noise_ceiling(RDMs(condensed), method="spearman")
        ceilings["low"] = [
            correlations(
                cross_predict(responses[:, ~m].astype("f4"), responses[:, m], groups),
                responses[:, m],
            )
            for m in own
        ]
    if block.trials is not None:
        cube = np.full((block.trials.repeat.max() + 1, *block.noise.counts.shape), np.nan)
        cube[block.trials.repeat, block.trials.stimulus] = block.trials.values
        noise = np.nanmean(np.nanvar(cube, 0, ddof=1) / np.isfinite(cube).sum(0), 0)
        ceilings["high"] = np.sqrt(np.maximum(1 - noise / responses.var(axis=0), 0))

    def sample(labels, draw):
        ids, inverse = np.unique(labels, return_inverse=True)
        counts = rng.multinomial(len(ids), [1 / len(ids)] * len(ids)) if draw else np.ones_like(ids)
        return np.repeat(np.arange(len(labels)), counts[inverse])

    scores, start = defaultdict(list), time.perf_counter()
    for draw in range(1 + draws):
        rows = sample(groups, draw)
        scores["validation_r"].append(
            [correlations(p[rows], responses[rows]).mean() for p in predictions]
        )
        rows = sample(groups[rdm_rows], draw)
        i, j = (rows[index] for index in np.triu_indices(len(rows), 1))
        between = np.isfinite(neural[0][i, j])
        cells = i[between] * len(rdm_rows) + j[between]

        def drawn(squares, cells=cells):
            return np.array([square.take(cells) for square in squares])

        subjects = drawn(neural)
        scores["rdm_fixed"].append(compare(drawn(fixed), subjects, "spearman").mean(axis=1))
        matches = [
            compare(drawn(f), s[None], "spearman") for f, s in zip(fitted, subjects, strict=True)
        ]
        scores["rdm_fitted"].append(np.mean(matches, axis=(0, 2)))
    print(f"notebook bootstrap: {time.perf_counter() - start:.0f} s")
    return {metric: np.array(values) for metric, values in scores.items()}, ceilings


def notebook(benchmark, draws):
    rng, sessions = np.random.default_rng(0), []
    for block, panel in zip(benchmark.session_groups, benchmark.rdm_sets, strict=True):
        images = np.stack(
            [benchmark.stimuli.images[k] for k in benchmark.stimuli.order[block.stimuli]]
        )
        rows = np.searchsorted(block.stimuli, panel.stimuli)
        sessions.append(session_scores(images, block, rows, rng, draws)[0])
    units = [len(block.unit) for block in benchmark.session_groups]
    return pd.DataFrame(
        {
            metric: np.average(
                [s[metric][0] for s in sessions], 0, units if metric == "validation_r" else None
            )
            for metric in sessions[0]
        },
        index=[f"alexnet:{name}" for name in HOOKS],
    )


@pytest.fixture(scope="module")
def ours():
    return {}


SIDES = {"v1bench": None} | {
    f"notebook, {draws} draws, {threads} threads": (draws, threads)
    for draws in (0, 1000)
    for threads in sorted({1, machine.threads()})
}


@pytest.mark.slow
@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("dataset", ["henaff2021", "cowley2023"])
def test_alexnet(mirror, benchmark, once, command, ours, dataset, side):
    benchmark.group = f"AlexNet's layers on {dataset}, cold"
    if side == "v1bench":
        once(command, "run", "-m", "alexnet", "-d", dataset, "--view", "full")
        ours[dataset] = pd.read_csv("v1bench-results/scores.csv").pivot_table(
            "score", "model", "metric"
        )
    else:
        data, (draws, threads) = prepare(bc.load_dataset(dataset)), SIDES[side]
        torch.set_num_threads(threads)
        with threadpool_limits(threads):
            theirs = once(notebook, data, draws)
        benchmark.extra_info["largest gap"] = gap = (ours[dataset] - theirs).abs().max().to_dict()
        assert max(gap.values()) < 0.015
