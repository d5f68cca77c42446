import csv
from zipfile import ZipFile

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import pdist
from scipy.stats import rankdata

from benchmark_core import InputError, Unavailable
from benchmark_core.data.prepare import prepare
from v1bench_datasets import antolik2016, cowley2023, v1bench_datasets

SPECS = {spec.name: spec for spec in v1bench_datasets()}
REAL = [name for name, spec in SPECS.items() if spec.downloads]


def load(name):
    return SPECS[name].load_factory()()


def spearman(a, b):
    return np.corrcoef(rankdata(a), rankdata(b))[0, 1]


def ceiling(rdms):
    ranks = rankdata(rdms, axis=1)
    total = ranks.sum(axis=0)
    return np.mean([(spearman(own, total - own), spearman(own, total)) for own in ranks], axis=0)


@pytest.mark.parametrize("name", REAL)
def test_without_its_files_a_dataset_says_how_to_fetch_them(name):
    assert SPECS[name].citation
    assert SPECS[name].terms
    with pytest.raises(Unavailable, match=f"v1bench fetch {name}"):
        load(name)


def test_the_table_agrees_with_the_mirrors_list(shared):
    with (shared / "data" / "FILES.tsv").open() as file:
        listed = {row["path"]: row for row in csv.DictReader(file, delimiter="\t")}
    mirrored = [SPECS[name] for name in REAL if name not in ("tang2018", "freeman-ziemba2013")]
    downloads = [d for spec in mirrored for d in spec.downloads]
    assert len(downloads) == 643
    for download in downloads:
        if download.path.endswith("training_inputs.npy"):
            beside = listed[download.path.replace("_inputs", "_set")]
            assert download.url == beside["url"].replace("_set", "_inputs")
        else:
            row = listed[download.path]
            assert (download.url, download.size) == (row["url"], int(row["bytes"]))
            assert download.checksum == f"sha256:{row['sha256'][:32]}"


def test_henaff_meets_its_reference_values(mirror):
    dataset = load("henaff2021")
    assert dataset.images.shape == (400, 512, 512)
    assert len(dataset.sessions) == 9
    means = np.hstack([np.nanmean(session.responses, axis=0) for session in dataset.sessions])
    assert means.shape == (400, 360)
    assert means.mean() == pytest.approx(1.44215, abs=1e-5)

    monkey = np.concatenate([[s.subject] * s.responses.shape[2] for s in dataset.sessions])
    movie = np.unique(dataset.group, return_inverse=True)[1]
    across = pdist(movie[:, None]) > 0
    rdms = [pdist(means[:, monkey == m], "correlation")[across] for m in np.unique(monkey)]
    assert ceiling(rdms) == pytest.approx([0.20837, 0.58429], abs=1e-4)
    folder = mirror / "data/henaff2021/stimulus_fullfield/stimSelected-zoom2x/movie10"
    row = dataset.ids.index("movie10/zoom2x/synthetic04")
    assert np.array_equal(dataset.images[row], Image.open(folder / "synthetic04.png"))


@pytest.mark.parametrize(
    ("count", "band", "pixels"), [(92, [0.24186, 0.39174], 0.179), (118, [0.12923, 0.32135], 0.039)]
)
def test_algonauts_meets_its_reference_values(mirror, count, band, pixels):
    benchmark = prepare(dataset := load(f"algonauts-{count}"))
    (panel,) = benchmark.rdm_sets
    assert (panel.area, len(panel.subjects)) == ("EVC", 15)
    assert ceiling(panel.rdms) == pytest.approx(band, abs=1e-4)
    flat = dataset.images.reshape(count, -1)
    model = 1 - np.corrcoef(flat, dtype=np.float32)[np.triu_indices(count, 1)]
    assert np.mean([spearman(model, rdm) for rdm in panel.rdms]) == pytest.approx(pixels, abs=1e-3)


def test_cowley_keeps_each_image_with_its_response(mirror):
    benchmark = prepare(dataset := cowley2023.load("210325+190923"))
    folder = mirror / "data" / "cowley2023"
    assert [block.subject[0] for block in benchmark.session_groups] == ["WE", "PE"]
    for block, date in zip(benchmark.session_groups, ("190923", "210325"), strict=True):
        assert np.allclose(block.responses, np.load(folder / f"responses_{date}.npy").T)
        ids = [f"{date}/image{i + 1:04}" for i in range(len(block.stimuli))]
        assert benchmark.stimuli.ids[block.stimuli].tolist() == ids
    assert benchmark.session_groups[1].trials is not None
    with ZipFile(folder / "images_190923.zip") as archive:
        image = Image.open(archive.open("images_190923/image0010.jpg"))
        assert np.array_equal(dataset.images[dataset.ids.index("190923/image0010")], image)


def test_cowley_needs_only_the_sessions_asked_for():
    with pytest.raises(Unavailable, match="2 of 2 files missing: 'cowley2023/images_201025"):
        cowley2023.load(session=201025)
    with pytest.raises(InputError, match=r"no session '2010'.*190923"):
        cowley2023.load(session="201025+2010")


@pytest.fixture
def antolik_files(shared, tmp_path):
    """The real responses, with stand-in training images that the regions partly share."""
    root = shared / "data" / "antolik2016"
    paths = {path.relative_to(root).as_posix(): path for path in root.rglob("*.npy")}
    images = np.random.default_rng(0).integers(0, 256, (2000, 961)) * 1e-6
    for region, rows in (("1", np.s_[:1800]), ("2", np.s_[1259::-1]), ("3", np.s_[200:])):
        paths[f"Data/region{region}/training_inputs.npy"] = tmp_path / f"{region}.npy"
        np.save(tmp_path / f"{region}.npy", images[rows])
    return paths


def test_antolik_joins_the_regions_by_their_images(antolik_files):
    dataset = antolik2016.assemble(antolik_files)
    assert len(dataset.images) == 2000 + 100
    image_of = dict(zip(dataset.ids, dataset.images, strict=True))
    for session in dataset.sessions:

        def stored(*names, region=session.name):
            return np.vstack([np.load(antolik_files[f"Data/{region}/{n}.npy"]) for n in names])

        shown = np.array([image_of[i].ravel() for i in session.stimuli])
        assert np.allclose(shown * 1e-6, stored("training_inputs", "validation_inputs"))
        means = np.nanmean(session.responses, axis=0)
        assert np.allclose(means, stored("training_set", "validation_set"))

    benchmark = prepare(dataset)
    assert [panel.subjects for panel in benchmark.rdm_sets] == [["mouse1"], ["mouse2"]]
    shapes = [block.trials.values.shape for block in benchmark.session_groups]
    assert shapes == [(10 * 50, 103), (8 * 50, 55), (12 * 50, 102)]


def test_antolik_trains_on_no_regions_validation_image(antolik_files):
    path = antolik_files["Data/region1/training_inputs.npy"]
    images = np.load(path)
    images[7] = np.load(antolik_files["Data/region3/validation_inputs.npy"])[0]
    np.save(path, images)
    block = prepare(antolik2016.assemble(antolik_files)).session_groups[0]
    assert [len(side) for side in block.splits[0]] == [1799, 50]


def test_antolik_refuses_pixels_on_another_scale(antolik_files):
    np.save(antolik_files["Data/region1/training_inputs.npy"], np.ones((1800, 961)))
    with pytest.raises(InputError, match="1e-6"):
        antolik2016.assemble(antolik_files)
