import subprocess
import sys
import textwrap

import numpy as np
import pytest

import benchmark_core as bc


@pytest.fixture
def recording():
    """Makes a small simulated dataset: noisy linear units, in subjects who saw the same images."""

    def make(n=60, subjects=3, units=8, repeats=4, side=6, seed=0, noise=1.0, **options):
        rng = np.random.default_rng(seed)
        images = rng.random((n, side, side))
        shared = (images.reshape(n, -1) - 0.5) @ rng.normal(size=(side * side, 5))
        sessions = []
        for subject in range(subjects):
            rates = 5 + shared @ rng.normal(size=(5, units)) / 3
            responses = rates + noise * rng.normal(size=(repeats, n, units))
            sessions.append(bc.Session(responses, subject=f"s{subject}", area="V1"))
        return bc.Dataset(images, sessions, **{"aligned": True, **options})

    return make


@pytest.fixture
def score():
    """The one row of a run's table that has this metric and these other values."""

    def row(run, metric="validation_r", subset="all", **where):
        table = run.table
        for column, value in {"metric": metric, "subset": subset, **where}.items():
            table = table[table[column] == value]
        assert len(table) == 1
        return table.iloc[0]

    return row


@pytest.fixture
def project(tmp_path, monkeypatch, recording):
    """A throwaway working folder with `data.npz` in it. Calling it writes a file there."""
    monkeypatch.chdir(tmp_path)
    data = recording()
    np.savez(
        "data.npz",
        images=data.images,
        responses=np.concatenate([session.responses for session in data.sessions], axis=2),
        subject=np.repeat(["a", "b", "c"], 8),
    )

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    return write


@pytest.fixture
def cli():
    """Runs the command in a process of its own, as a user does."""

    def call(*words, code=0, **options):
        command = [sys.executable, "-m", "benchmark_core", *map(str, words)]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        output = done.stdout + done.stderr
        assert done.returncode == code, output
        assert "Traceback" not in output or "--debug" in words, output
        return output

    return call


@pytest.fixture
def plugin(project):
    """Writes `NAME.py`, a plugin whose features are this expression of `images`."""

    def write(name="mine", features="images", top="", spec=""):
        lines = [
            "import numpy as np",
            "import benchmark_core as bc",
            textwrap.dedent(top),
            "def features(images):",
            f"    return {features}",
            "@bc.hookimpl",
            "def v1bench_models():",
            f"    return [bc.ModelSpec({name!r}, lambda: features, {spec})]",
        ]
        return project(f"{name}.py", "\n".join(lines) + "\n").name

    return write


@pytest.fixture
def install(project, tmp_path, monkeypatch):
    """Installs a module as a distribution with an entry point, for this test's commands."""

    def add(name, source):
        project(f"site/{name}.py", source)
        project(f"site/{name}-1.dist-info/METADATA", f"Name: {name}\nVersion: 1\n")
        project(f"site/{name}-1.dist-info/entry_points.txt", f"[v1bench]\n{name} = {name}\n")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))

    return add
