"""Macaque V1 responses to frames of ten movies (Hénaff et al. 2021)."""

import h5py
import numpy as np

from benchmark_core import Dataset, Session
from v1bench_datasets.images import decode_all
from v1bench_datasets.published import files

# Synthetic frames 1 and 11 are copies of the natural trials. A third category is not used.
FRAMES = {"natural": range(11), "synthetic": range(1, 10)}
SUFFIX = "_image_sequences.mat"


def load() -> Dataset:
    paths = files("henaff2021")
    sources, slots, movies = {}, [], []
    for movie, zoom in np.ndindex(10, 2):
        folder = f"stimulus_fullfield/stimSelected-zoom{zoom + 1}x/movie{movie + 1}"
        for category, (kind, frames) in enumerate(FRAMES.items()):
            for frame in frames:
                stem = f"{kind}{frame + 1:02}"
                sources[f"movie{movie + 1}/zoom{zoom + 1}x/{stem}"] = paths[f"{folder}/{stem}.png"]
                slots.append((frame, movie, category, zoom))
                movies.append(f"movie{movie + 1}")

    sessions = []
    for name in (path.removesuffix(SUFFIX) for path in paths if path.endswith(SUFFIX)):
        with h5py.File(paths[name + SUFFIX], "r") as file:
            # (repeat, unit, frame, movie, category, zoom)
            counts = file["naturalStruct/sortedResponses"][()]
        responses = counts[:, :, *np.transpose(slots)].swapaxes(1, 2)
        sessions.append(Session(responses, subject=name.split("_")[0], name=name, area="V1"))
    return Dataset(
        decode_all(sources),
        sessions,
        ids=list(sources),
        group=movies,
        aligned=True,
        name="henaff2021",
    )
