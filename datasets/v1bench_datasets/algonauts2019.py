"""fMRI RDMs of human early visual cortex, from the Algonauts 2019 challenge."""

import h5py

from benchmark_core import Dataset, SubjectRDM
from v1bench_datasets.images import decode_all
from v1bench_datasets.published import files


def _load(count: int) -> Dataset:
    name = f"algonauts-{count}"
    paths = files(name)
    with h5py.File(paths[f"{count}/target_fmri.mat"], "r") as file:
        rdms = file["EVC_RDMs"][()].T  # (subject, image, image)
    sources = {path.stem: path for path in paths.values() if path.suffix == ".jpg"}
    return Dataset(
        decode_all(sources),
        rdms=[SubjectRDM(rdm, subject=f"S{i + 1:02}", area="EVC") for i, rdm in enumerate(rdms)],
        ids=list(sources),
        group="none",
        aligned=True,
        name=name,
    )


def load_92() -> Dataset:
    return _load(92)


def load_118() -> Dataset:
    return _load(118)
