"""The shipped datasets, and readers for users' own files."""

from functools import partial
from pathlib import Path

from benchmark_core import DatasetSpec, hookimpl
from v1bench_datasets import tang2018_archive
from v1bench_datasets.published import downloads

ALGONAUTS_TERMS = (
    "Fetched from third parties' copies. The official source, whose terms we have not seen, is "
    "http://algonauts.csail.mit.edu/2019/download.html. Check them before you publish or share."
)


def _simulated(animal: str, description: str) -> DatasetSpec:
    factory = f"{__name__}.simulated.{animal}:load"
    return DatasetSpec(f"simulated-{animal}", factory, description, simulated=True)


def _real(name: str, factory: str, description: str, citation: str, terms: str) -> DatasetSpec:
    return DatasetSpec(
        name,
        f"{__name__}.{factory}",
        description,
        citation=citation,
        terms=terms,
        downloads=downloads(name),
    )


@hookimpl
def v1bench_datasets() -> list[DatasetSpec]:
    return [
        _simulated("mouse", "Simulated V1: 3 mice, 300 units, 1,850 natural images"),
        _simulated("macaque", "Simulated V1 and V2: 3 monkeys, 600 units, 50 shapes in 3 forms"),
        DatasetSpec(
            "v1-tuning",
            f"{__name__}.v1_tuning:load",
            "Macaque V1, spikes: orientation, frequency, phase and size tuning of 571 neurons, as "
            "histograms; needs no download",
            citation="Ringach, Shapley, Hawken (2002), J Neurosci 22:5639; Cavanaugh, Bair, "
            "Movshon (2002), J Neurophysiol 88:2530; Schiller, Finlay, Volman (1976), J "
            "Neurophysiol 39:1334; De Valois, Albrecht, Thorell (1982), Vision Res 22:545; after "
            "Brain-Score's benchmarks of Marques et al. (2020)",
        ),
        _real(
            "antolik2016",
            "antolik2016:load",
            "Mouse V1, two-photon: 2 mice, 260 units, natural images. Not yet run on the real "
            "training images",
            "Antolík, Hofer, Bednar, Mrsic-Flogel (2016), PLoS Comput Biol 12(6):e1004927",
            "Fetched from a third party's copy of the paper's supplement, "
            "https://doi.org/10.1371/journal.pcbi.1004927.s001. See there for the terms.",
        ),
        _real(
            "henaff2021",
            "henaff2021:load",
            "Macaque V1, spikes: 4 monkeys, 360 units, 400 frames of 10 movies",
            "Hénaff, Bai, Charlton, Nauhaus, Simoncelli, Goris (2021), Nat Commun 12:5982",
            "The images come from the first author's repository and the responses from a third "
            "party's copy; neither states a licence, so don't redistribute them. The official "
            "deposit, whose terms we have not seen, is https://doi.org/10.17605/OSF.IO/VF2XK.",
        ),
        _real(
            "cowley2023",
            "cowley2023:load",
            "Macaque V4, spikes: 3 monkeys, 278 units, 5,440 natural images",
            "Cowley, Stan, Pillow, Smith (2023), Compact deep neural network models of visual "
            "cortex, bioRxiv",
            "Fetched from the authors' repository, "
            "https://github.com/cowleygroup/V4_compact_models, which is GPL-3.0 and asks for "
            "citation.",
        ),
        DatasetSpec(
            "tang2018",
            f"{__name__}.tang2018:load",
            "Macaque V1, two-photon: 1 monkey, about 1,200 cells, 2,250 natural images and 9,500 "
            "patterns. Not yet run on the real files, except for tang2018[cells=examples]",
            citation="Tang et al. (2018), eLife, doi:10.7554/eLife.33370; Zhang, Lee, Li, Liu, "
            "Tang, doi:10.1101/296301; Wu, Rockwell, Zhang, Tang, Lee, "
            "doi:10.1371/journal.pcbi.1009528",
            terms="Fetched from the lab's repository, "
            "https://github.com/leelabcnbc/Fixed_Kernel_CNN, which states no licence and asks for "
            "citation, so don't redistribute it.",
            downloads=[tang2018_archive.ARCHIVE],
            fetch=tang2018_archive.verify,
            files=tang2018_archive.files,
        ),
        _real(
            "freeman-ziemba2013",
            "freeman_ziemba2013:load",
            "Macaque V1 and V2, spikes: 205 units, 135 textures and matched noise images; needs "
            "the netcdf extra. Not yet run on the real files",
            "Freeman, Ziemba, Heeger, Simoncelli, Movshon (2013), Nat Neurosci 16:974",
            "About 1.3 GB, fetched from Brain-Score's public part of the data. We have not seen "
            "its terms: check them before you publish or share.",
        ),
        *(
            _real(
                f"algonauts-{count}",
                f"algonauts2019:load_{count}",
                f"Human early visual cortex, fMRI RDMs: 15 subjects, {count} images",
                f"Cichy et al. (2019), arXiv:1905.05675; data of {source}",
                ALGONAUTS_TERMS,
            )
            for count, source in (
                (92, "Cichy, Pantazis, Oliva (2014)"),
                (118, "Cichy et al. (2016)"),
            )
        ),
    ]


@hookimpl
def v1bench_open_dataset(path: Path) -> DatasetSpec | None:
    if path.suffix.lower() == ".toml":
        from v1bench_datasets.manifest.loading import load
        from v1bench_datasets.manifest.schema import read_manifest

        manifest = read_manifest(path)
        return DatasetSpec(
            manifest.name or path.stem,
            partial(load, manifest, path.absolute()),
            manifest.description or f"The manifest {path.name}",
            citation=manifest.citation,
            simulated=manifest.simulated,
        )
    if path.suffix.lower() != ".npz":
        return None
    from v1bench_datasets import npz

    if npz.is_bare(path):
        return None
    return DatasetSpec(path.stem, partial(npz.load, path.absolute()), f"The file {path.name}")


@hookimpl
def v1bench_describe_file(path: Path) -> str | None:
    from v1bench_datasets.describe import describe

    return describe(path)
