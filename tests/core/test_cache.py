import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import benchmark_core as bc
from benchmark_core.running.cache import Cache
from v1bench_datasets.simulated import macaque


@pytest.fixture
def run(capsys):
    """Runs `mine` on data.npz; returns its validation r, and whether it had to be computed."""

    def once(**options):
        outcome = bc.run("mine", "data.npz", plugins=["mine.py"], **options)
        assert outcome.exit_code == 0, outcome
        return outcome.results[0].scores[0].score, "(cached)" not in capsys.readouterr().err

    return once


def test_no_edit_is_missed(project, plugin, run, monkeypatch):
    def write_plugin(columns):
        top = """
            import importlib, os, pathlib, subprocess, helper
            late = importlib.import_module("la" + "te")
            def hidden():
                linked = np.load(pathlib.Path("latest").resolve() / "w.npy")
                child = subprocess.check_output(["cat", "gain.txt"])
                variable = os.environ.get(pathlib.Path("config.txt").read_text(), 0)
                return linked * (np.arange(6) + int(child)) * (np.arange(6) >= int(variable))
        """
        plugin("mine", f"(images * helper.mask() * late.MASK * hidden())[:, :, :{columns}]", top)

    def edit_data(name):
        arrays = dict(np.load("data.npz"))
        arrays[name] = np.roll(arrays[name], 1, axis=-1) if name == "images" else arrays[name] ** 2
        np.savez("data.npz", **arrays)

    def retarget(rows):
        Path(f"run{rows}").mkdir()
        np.save(f"run{rows}/w.npy", np.arange(6)[:, None] < rows)
        Path("latest").unlink(missing_ok=True)
        Path("latest").symlink_to(f"run{rows}")

    write_plugin(6)
    retarget(6)
    project("helper.py", "import deeper\ndef mask():\n    return deeper.MASK")
    project("deeper.py", "MASK = [1, 1, 1, 1, 1, 1]")
    project("late.py", "MASK = [1, 1, 1, 1, 1, 1]")
    project("gain.txt", "9")
    project("config.txt", "SKIP")
    score, _ = run()
    edits = {
        "the plugin": lambda: write_plugin(5),
        "an import's import": lambda: project("deeper.py", "MASK = [1, 1, 1, 1, 0, 1]"),
        "a module with a computed name": lambda: project("late.py", "MASK = [1, 1, 1, 0, 1, 1]"),
        "a link": lambda: retarget(4),
        "a file that a child process reads": lambda: project("gain.txt", "1"),
        "a variable that a file names": lambda: monkeypatch.setenv("SKIP", "1"),
        "the responses": lambda: edit_data("responses"),
        "the images": lambda: edit_data("images"),
    }
    for what, edit in edits.items():
        assert run() == (score, False), f"before editing {what}"
        edit()
        new, executed = run()
        assert executed and new != score, what
        score = new


@pytest.mark.parametrize(
    "model",
    [
        "bc.SklearnModel(Ridge(alpha=1 + 99 * SETTING), size=6)",
        # On a few stimuli, this one predicts a constant whatever its setting.
        "bc.SklearnModel(DecisionTreeRegressor(min_samples_leaf=25 + 15 * SETTING), size=6)",
        "bc.Features(lambda x: x * np.geomspace(1, 99, 6), standardize=bool(SETTING))",
    ],
)
def test_a_hidden_setting_of_the_fit_is_not_missed(model, project, recording, run, monkeypatch):
    data = recording(n=120, subjects=1)
    np.savez("data.npz", images=data.images, responses=data.sessions[0].responses)
    source = f"""
        import os, numpy as np, benchmark_core as bc
        from sklearn.linear_model import Ridge
        from sklearn.tree import DecisionTreeRegressor
        SETTING = int("SETTING" in os.environ)
        @bc.hookimpl
        def v1bench_models():
            return [bc.ModelSpec("mine", lambda: {model})]
    """
    project("mine.py", source)
    score, _ = run()
    assert run() == (score, False)
    monkeypatch.setenv("SETTING", "1")
    assert run()[0] != score


def test_cached_features_serve_another_readout_but_not_other_weights(plugin, run):
    plugin(features="images * np.load('w.npy')")
    np.save("w.npy", np.ones(6))
    run()
    before, _ = run(readout="ridge-per-unit")
    assert len(list(Cache().folder.glob("features-*"))) == 1
    np.save("w.npy", np.arange(6) < 2)
    assert run(readout="ridge-per-unit")[0] != before


def test_a_declared_file_counts_even_where_the_probe_sees_no_change(project, plugin, run):
    plugin(spec="files=lambda params: ['notes.txt']")
    project("notes.txt", "one")
    score, _ = run()
    project("notes.txt", "two")
    assert run() == (score, True)


def test_objects_are_never_cached(recording):
    settings = {"columns": 6}

    def model(images):
        return images[:, :, : settings["columns"]]

    before = bc.run(model, recording()).results[0].scores[0].score
    settings["columns"] = 2
    assert bc.run(model, recording()).results[0].scores[0].score != before


def test_damaged_entries_are_recomputed(plugin, run):
    plugin()
    score, _ = run()

    def flip_a_bit(content):
        content = bytearray(content)
        content[len(content) // 2] ^= 1
        return content

    for spoil in (lambda content: content[: len(content) // 2], flip_a_bit):
        for path in Cache().folder.iterdir():
            path.write_bytes(spoil(path.read_bytes()))
        assert run() == (score, True)
    assert run() == (score, False)


def test_two_runs_at_once_agree(plugin):
    command = [sys.executable, "-m", "benchmark_core", "run", "--plugin", plugin(), "-m", "mine"]
    runs = [subprocess.Popen([*command, "-d", "data.npz"], stdout=subprocess.PIPE) for _ in "ab"]
    first, second = (run.communicate()[0] for run in runs)
    assert [run.returncode for run in runs] == [0, 0] and first == second
    assert len(bc.load_results("v1bench-results")) == 1


def test_the_least_recently_used_entries_go_past_the_limit(monkeypatch, cli):
    monkeypatch.setenv("V1BENCH_CACHE_GB", str(2.5 / 1024))
    cache, entry = Cache("features"), {"a": np.zeros(1 << 17)}
    for age, key in ((20, "a"), (10, "b")):
        cache.put(key, entry)
        os.utime(cache.path(key), (time.time() - age,) * 2)
    assert cache.get("a")
    cache.put("c", entry)
    assert [key for key in "abc" if cache.get(key)] == ["a", "c"]
    assert "2 entries" in cli("cache")
    cli("cache", "--clear")
    assert not cache.entries()


def test_a_lazily_read_stimulus_that_changes_fails_the_job(project, recording):
    class Files:
        def __len__(self):
            return 60

        def __getitem__(self, row):
            return np.load(f"image{row}.npy")

    data = recording()
    for row, image in enumerate(data.images):
        np.save(f"image{row}.npy", image)
    (result,) = bc.run("pixels", replace(data, images=Files())).results
    assert (result.status, result.provenance.weights) == ("ok", {})

    def overwrite(images):
        np.save("image59.npy", data.images[0])
        return images

    assert (
        "changed during the run"
        in bc.run(overwrite, replace(data, images=Files())).results[0].reason
    )


def test_a_dataset_plugins_helper_is_read_again_in_the_same_process(project):
    project(
        "own.py",
        """
        import benchmark_core as bc, numpy as np
        from lab import settings
        def load():
            data = np.load("data.npz")
            session = bc.Session(data["responses"][..., : settings.UNITS])
            return bc.Dataset(data["images"], [session])
        @bc.hookimpl
        def v1bench_datasets():
            return [bc.DatasetSpec("own", load)]
    """,
    )
    for units in (3, 4):
        project("lab/settings.py", f"UNITS = {units}")
        assert bc.run(abs, "own", plugins=["own.py"]).results[0].dataset.units == units


def test_a_setting_that_a_tiny_fit_cannot_show_is_noticed(project, run, recording):
    source = """
        import pathlib, numpy as np, benchmark_core as bc
        class OneBatch(bc.EncodingModel):
            input = bc.Input(size=6)
            def fit(self, images, y):
                batch = int(pathlib.Path("batch.txt").read_text())
                x = images.reshape(len(images), -1)[:batch] - 0.5
                self.weights = np.linalg.lstsq(x, y[:batch] - y.mean(axis=0), rcond=None)[0]
            def predict(self, images):
                return (images.reshape(len(images), -1) - 0.5) @ self.weights
        @bc.hookimpl
        def v1bench_models():
            return [bc.ModelSpec("mine", OneBatch)]
    """
    data = recording(n=200)
    np.savez("data.npz", images=data.images, responses=data.sessions[0].responses)
    project("mine.py", source)
    project("batch.txt", "128")
    before, _ = run()
    project("batch.txt", "64")
    after, computed = run()
    assert computed and after < before - 0.03


def test_a_shipped_simulation_is_made_only_for_a_job_that_has_to_run(monkeypatch):
    made, load = [], macaque.load
    monkeypatch.setattr(macaque, "load", lambda seed=0: made.append(seed) or load(seed))

    def run(model, seed=0):
        options = {"metrics": "validation_r", "view": "full", "progress": False}
        return bc.run(model, f"simulated-macaque[seed={seed}]", **options).table

    assert run("noise").equals(run("noise")) and made == [0]
    assert run("pixels[size=4]").score.notna().all() and made == [0, 0]
    assert not run("noise", seed=1).equals(run("noise")) and made == [0, 0, 1]
