"""Mouse V1 two-photon responses to natural images (Antolík et al. 2016)."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from benchmark_core import Dataset, InputError, Session
from v1bench_datasets.published import files

MICE = {"region1": "mouse1", "region2": "mouse1", "region3": "mouse2"}
SIDE = 31


def _grey_levels(stored: np.ndarray) -> np.ndarray:
    """(image, 31, 31) uint8 from rows of 8-bit values times 1e-6."""
    levels = np.rint(stored * 1e6)
    if not ((levels >= 0) & (levels <= 255)).all():
        raise InputError("antolik2016's pixels should be 0 to 255 times 1e-6. Please report this.")
    return levels.astype(np.uint8).reshape(-1, SIDE, SIDE)


def assemble(paths: Mapping[str, Path]) -> Dataset:
    """The dataset in the files `Data/<region>/<name>.npy`.

    The files carry no ids, so an image is known by its pixels and named after its first showing.
    """

    def read(region: str, name: str) -> np.ndarray:
        return np.load(paths[f"Data/{region}/{name}.npy"], allow_pickle=False)

    known: dict[bytes, str] = {}

    def identify(region: str, part: str) -> list[str]:
        images = _grey_levels(read(region, f"{part}_inputs"))
        return [
            known.setdefault(image.tobytes(), f"{part}/{region}/{row}")
            for row, image in enumerate(images)
        ]

    validation = {region: identify(region, "validation") for region in MICE}
    held_out = len(known)
    sessions = []
    for region, mouse in MICE.items():
        training = np.array(identify(region, "training"))
        # The split is the whole dataset's: what any region is scored on, none trains on.
        usable = np.char.startswith(training, "training")
        single, repeated = read(region, "training_set")[usable], read(region, "raw_validation_set")
        responses = np.full((len(repeated), *single.shape), np.nan)
        responses[0] = single
        sessions.append(
            Session(
                np.concatenate([responses, repeated], axis=1),
                subject=mouse,
                name=region,
                area="V1",
                stimuli=training[usable].tolist() + validation[region],
            )
        )
    return Dataset(
        np.frombuffer(bytearray().join(known), np.uint8).reshape(-1, SIDE, SIDE),
        sessions,
        ids=list(known.values()),
        split=["validation"] * held_out + ["train"] * (len(known) - held_out),
        group="none",
        aligned=True,
        name="antolik2016",
    )


def load() -> Dataset:
    return assemble(files("antolik2016"))
