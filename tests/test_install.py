"""v1bench works outside the checkout, from a wheel and from a git URL."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = ["benchmark_core", "plugins", "datasets", "pyproject.toml", "README.md", "LICENSE"]


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_elsewhere(source, tmp_path):
    clone, site = tmp_path / "clone", tmp_path / "site"
    clone.mkdir()
    for name in SOURCES:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, clone / name)
    pip, offline = [sys.executable, "-m", "pip"], ["--no-deps", "--no-build-isolation"]
    if source == "wheel":
        call(*pip, "wheel", *offline, "--wheel-dir", tmp_path, clone)
        (target,) = tmp_path.glob("*.whl")
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        for words in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
            call("git", *words, cwd=clone)
        target = f"git+{clone.as_uri()}"
    call(*pip, "install", *offline, "--target", site, target)
    shutil.rmtree(clone)

    packages = {path.name for path in site.iterdir() if not path.name.endswith("-info")}
    assert packages == {"benchmark_core", "v1bench_models", "v1bench_datasets", "bin"}
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    code = "import benchmark_core as a, v1bench_models as b; print(a.__file__, b.__file__)"
    assert call(sys.executable, "-c", code, **options).count(str(site)) == 2
    # This model needs its shipped weights, and the page its templates.
    words = ["run", "-m", "sparse-dbn", "-d", "simulated-macaque", "--metric", "validation_r"]
    assert "sparse-dbn" in call(site / "bin/v1bench", *words, **options)
    assert (tmp_path / "v1bench-results/index.html").exists()
    call(site / "bin/v1bench", "new-plugin", "mine", "--package", **options)


def test_no_install_shadows_hugging_faces_datasets(tmp_path):
    code = "import importlib.util as u; print([u.find_spec(n) for n in ('datasets', 'plugins')])"
    assert str(ROOT / "datasets") not in (found := call(sys.executable, "-c", code, cwd=tmp_path))
    assert str(ROOT / "plugins") not in found
