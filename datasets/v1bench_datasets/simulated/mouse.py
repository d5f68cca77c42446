"""`simulated-mouse`: the sizes and the noise of Antolík et al. (2016), in three animals."""

import numpy as np

from benchmark_core import Dataset, Session
from v1bench_datasets.simulated.exact import generator
from v1bench_datasets.simulated.neurons import Population, spikes, true_rates
from v1bench_datasets.simulated.photographs import crops, photographs

SIDE, TRAINING, VALIDATION, REPEATS, ANIMALS = 31, 1800, 50, 10, 3
V1 = Population(
    {"simple": 35, "complex": 25, "normalised": 25, "conjunction": 15},
    wavelength=(9, 20),
    scatter=5,
    signal=(0.05, 0.66),
)


def stimuli(rng: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
    """Training then validation images, and the photograph, top and left of each.

    A validation crop shares no pixel with any other crop. Training crops may overlap each other,
    and are turned or mirrored.
    """
    photos = photographs(shrink=2)
    tiles, tile_places = crops(photos, SIDE, step=SIDE)
    held = rng.permutation(len(tiles))[:VALIDATION]
    pool, places = crops(photos, SIDE, step=8)
    apart = np.abs(places[:, None] - tile_places[held])
    free = np.flatnonzero(~(apart < (1, SIDE, SIDE)).all(axis=2).any(axis=1))
    which, symmetry = np.divmod(rng.permutation(8 * len(free))[:TRAINING], 8)
    training = pool[free[which]]
    for bit, turned in enumerate((np.s_[:, :, ::-1], np.s_[:, ::-1])):
        rows = (symmetry >> bit) & 1 == 1
        training[rows] = training[rows][turned]
    training[symmetry >= 4] = training[symmetry >= 4].swapaxes(1, 2)
    return np.concatenate([training, tiles[held]]), np.vstack(
        [places[free[which]], tile_places[held]]
    )


def load(seed: int = 0) -> Dataset:
    rng = generator(seed, stream=1)
    images, _ = stimuli(rng)
    sessions = []
    for animal in range(1, ANIMALS + 1):
        rates = true_rates(rng, images, V1)
        responses = np.full((REPEATS, *rates.shape), np.nan, np.float32)
        responses[:1, :TRAINING] = spikes(rng, rates[:TRAINING], 1)
        responses[:, TRAINING:] = spikes(rng, rates[TRAINING:], REPEATS)
        name = f"mouse{animal}"
        sessions.append(
            Session(responses, subject=name, name=name, area="V1", units=V1.units, true_rates=rates)
        )
    return Dataset(
        images,
        sessions,
        split=["train"] * TRAINING + ["validation"] * VALIDATION,
        group="none",
        aligned=True,
        simulated=True,
        name="simulated-mouse",
    )
