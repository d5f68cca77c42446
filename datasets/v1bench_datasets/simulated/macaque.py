"""`simulated-macaque`: the design of Zhang, Massot et al., in V1 and V2 of three animals."""

import numpy as np

from benchmark_core import Dataset, Session
from v1bench_datasets.simulated.exact import frame, generator, uniform
from v1bench_datasets.simulated.neurons import Population, spikes, true_rates
from v1bench_datasets.simulated.photographs import crops, photographs

SIDE, SHAPES, REPEATS, ANIMALS, GREY = 48, 50, 10, 3, 128
SUBSETS = ("edge", "appearance", "exemplar")
AREAS = {
    "V1": Population(
        {"simple": 30, "complex": 35, "normalised": 25, "conjunction": 10},
        wavelength=(6, 14),
        scatter=8,
        signal=(0.15, 0.8),
    ),
    "V2": Population(
        {"simple": 10, "complex": 20, "normalised": 15, "conjunction": 55},
        wavelength=(9, 20),
        scatter=8,
        signal=(0.15, 0.8),
    ),
}


def _contours(rng: np.random.RandomState) -> np.ndarray:
    """(shape, y, x): about each pixel's signed distance from the shape's outline.

    Five families (straight, curve, corner, bar, bar's end) at ten orientations, in random order.
    """
    family, step = np.divmod(rng.permutation(SHAPES), 10)
    turns = (step + uniform(rng, 0, 0.6, SHAPES)) / 10
    u, v = frame(SIDE, uniform(rng, -4, 4, 2, SHAPES), turns)
    radius, slope, width = (
        uniform(rng, *bounds, SHAPES, 1, 1) for bounds in ((9, 22), (0.5, 1.8), (3, 7))
    )
    beyond = np.maximum(3 - v, 0)
    outlines = [
        v,
        radius - np.sqrt(u * u + (v + 4 - radius) * (v + 4 - radius)),
        (v + 4 - slope * np.abs(u)) / np.sqrt(1 + slope * slope),
        width - np.abs(v),
        width - np.sqrt(u * u + beyond * beyond),
    ]
    return np.stack(outlines)[family, np.arange(SHAPES)]


def stimuli(rng: np.random.RandomState) -> np.ndarray:
    """(shape, subset, y, x) uint8, in a soft round aperture on grey.

    Edge is the outline alone, appearance a blurred step of light across it, and exemplar that step
    between two photographed surfaces. No piece of a photograph is used twice.
    """
    distance = _contours(rng)
    step = uniform(rng, 35, 60, SHAPES, 1, 1) * np.where(
        uniform(rng, 0, 1, SHAPES, 1, 1) < 0.5, -1, 1
    )
    tiles, _ = crops(photographs(), SIDE, step=SIDE)
    surfaces = tiles[rng.permutation(len(tiles))[: 2 * SHAPES]].astype(np.float64)
    surfaces -= surfaces.sum(axis=(1, 2), keepdims=True) / SIDE**2
    inside = np.clip(distance + 0.5, 0, 1)

    edge = 2 * step * np.clip(1.75 - np.abs(distance), 0, 1)
    appearance = step * np.clip(distance / 2.5, -1, 1)
    exemplar = inside * (surfaces[:SHAPES] + step) + (1 - inside) * (surfaces[SHAPES:] - step)

    x, y = frame(SIDE, np.zeros((2, 1)), np.zeros(1))
    aperture = np.clip((SIDE / 2 - np.sqrt(x * x + y * y)) / 5, 0, 1)
    light = GREY + aperture * np.stack([edge, appearance, exemplar], axis=1)
    return np.rint(np.clip(light, 0, 255)).astype(np.uint8)


def load(seed: int = 0) -> Dataset:
    rng = generator(seed, stream=2)
    images = stimuli(rng).reshape(-1, SIDE, SIDE)
    areas, units = zip(
        *((area, f"{area}-{unit}") for area, cells in AREAS.items() for unit in cells.units),
        strict=True,
    )
    sessions = []
    for animal in range(1, ANIMALS + 1):
        rates = np.hstack([true_rates(rng, images, cells) for cells in AREAS.values()])
        counts, name = spikes(rng, rates, REPEATS), f"monkey{animal}"
        sessions.append(
            Session(counts, subject=name, name=name, area=areas, units=units, true_rates=rates)
        )
    shapes = [f"shape{shape + 1:02}" for shape in range(SHAPES)]
    return Dataset(
        images,
        sessions,
        ids=[f"{shape}/{subset}" for shape in shapes for subset in SUBSETS],
        group=np.repeat(shapes, len(SUBSETS)),
        subset=SUBSETS * SHAPES,
        background=GREY / 255,
        aligned=True,
        simulated=True,
        name="simulated-macaque",
    )
