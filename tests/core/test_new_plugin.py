import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("kind", ["feature", "encoding", "dataset"])
def test_each_template_works_unedited(kind, project, cli):
    cli("new-plugin", "mine", "--kind", kind)
    assert "mine: ok" in cli("check-plugin", "mine.py")
    words = (
        ["-m", "pixels", "-d", "mine"] if kind == "dataset" else ["-m", "mine", "-d", "data.npz"]
    )
    assert "mine" in cli("run", "--plugin", "mine.py", *words)


def test_a_package_installs_passes_its_test_and_is_ranked(project, cli, monkeypatch):
    cli("new-plugin", "my-v1", "--package")
    assert Path("my-v1/CITATION.cff").exists() and Path("my-v1/.github/workflows/ci.yml").exists()
    pip = ["pip", "install", "--no-deps", "--no-build-isolation", "--target", "site", "./my-v1"]
    subprocess.run([sys.executable, "-m", *pip], check=True)
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()))
    subprocess.run([sys.executable, "-m", "pytest", "-q", "my-v1"], check=True)
    assert "(from my-v1)" in cli("list")
    cli("run", "-m", "my-v1", "-d", "data.npz")
    assert "my-v1" in Path("v1bench-results/leaderboard.md").read_text()


@pytest.mark.parametrize(
    ("name", "message"),
    [("kept", "exists"), ("hsm", "already"), ("random", "hide"), ("../x", "letters")],
)
def test_nothing_is_overwritten_or_hidden(name, message, project, cli):
    kept = project("kept.py", "precious")
    assert message in cli("new-plugin", name, code=2)
    assert kept.read_text() == "precious"


def test_check_plugin_exits_1_on_a_broken_rule(plugin, cli):
    assert "batch size" in cli("check-plugin", plugin(features="images - images.mean(0)"), code=1)
    assert "SyntaxError" in cli("check-plugin", plugin(features="+"), code=1)
