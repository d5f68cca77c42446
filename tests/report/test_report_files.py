import csv
import json
import shutil
import subprocess
from html import escape
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt

from benchmark_core.report.board import Leaderboard
from benchmark_core.report.figures import drawing


@pytest.fixture(scope="module")
def written(result, awkward, tmp_path_factory):
    """Awkward names as models, families, a dataset, an area and a reason."""
    where = {"dataset": awkward[4], "cells": ((awkward[5], "all"),)}
    results = [result(n, 0.65 - k / 10, family=n, **where) for k, n in enumerate(awkward)]
    results.append(result("[broken]", 0, status="failed", reason=" ".join(awkward), **where))
    folder, board = tmp_path_factory.mktemp("awkward"), Leaderboard(results)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("V1BENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        board.write(folder)
    return board, folder


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("name", ["scores", "overall", "sessions"])
def test_csv_names_are_no_formulas_and_numbers_stay_numbers(written, awkward, name):
    with (written[1] / f"{name}.csv").open(encoding="utf-8", newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert {f"'{n}" if n[0] in "=@" else n for n in awkward} <= {row["model"] for row in rows}
    assert min(float(row.get("score", row.get("validation_r")) or 0) for row in rows) < 0


def test_markdown_renders_names_as_text(written, awkward):
    text = (written[1] / "leaderboard.md").read_text("utf-8")
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)
    for name in awkward:
        assert f">{escape(name)}</td>" in html
    assert escape(" ".join(awkward)) in html


def test_notebooks_and_json_keep_names(written, awkward):
    board, folder = written
    assert all(escape(name) in board._repr_html_() for name in awkward)
    assert "<script" not in board._repr_html_()
    stored = json.loads((folder / "leaderboard.json").read_text())
    assert [row["model"] for row in stored["scores"]] == board.table.model.tolist()


def test_figures_keep_names_as_text(written, awkward):
    (path,) = (written[1] / "figures").glob("scores_*.svg")
    assert set(awkward) <= set(ElementTree.parse(path).getroot().itertext())


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(written, tmp_path):
    source = shutil.copy(written[1] / "leaderboard.tex", tmp_path)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", source]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-1500:]
    assert r"a\_b\textbar{}c\&d" in (tmp_path / "leaderboard.tex").read_text("utf-8")


def test_files_depend_on_neither_order_nor_cache(written, tmp_path, monkeypatch):
    board, folder = written
    Leaderboard(board.results[::-1]).write(tmp_path / "cold")
    monkeypatch.delattr(drawing, "draw")
    board.write(tmp_path / "warm")
    assert contents(tmp_path / "cold") == contents(tmp_path / "warm") == contents(folder)


def test_rewriting_redraws_and_removes_only_its_own_stale_figures(result, tmp_path):
    figures = tmp_path / "figures"
    Leaderboard([result("a", (0.5, None, None)), result("b", (0.4, None, None))]).write(tmp_path)
    before = (figures / "scores_cats_V1_all.svg").read_text()
    shutil.copy(figures / "units_cats.svg", figures / "units_kept.svg")
    Leaderboard([result("a", (0.3, None, None))]).write(tmp_path)
    assert {path.stem for path in figures.iterdir()} == {"scores_cats_V1_all", "units_kept"}
    assert (figures / "scores_cats_V1_all.svg").read_text() != before


def test_no_file_holds_a_machine_path_that_the_user_did_not_type(result, tmp_path):
    reason = (
        "No /home/ann lee/cache/w.pt, 'C:\\Users\\ann\\w.pt' or /typed/w.pt: see https://a.b/c/d."
    )
    board = Leaderboard([result("net[file=/typed/w.pt]", 0, status="unavailable", reason=reason)])
    board.write(tmp_path)
    assert board.table.reason[0] == "No .../w.pt, '.../w.pt' or /typed/w.pt: see https://a.b/c/d."
    for text in contents(tmp_path).values():
        assert b"ann lee" not in text
        assert b"Users" not in text


def test_figures_show_the_stored_numbers(result):
    scores = {"three": 0.3, "one": 0.1, "two": 0.5}
    board = Leaderboard([result("net", s, layer=k, simulated=True) for k, s in scores.items()])

    def points(figure):
        assert "SIMULATED" in figure.texts[0].get_text()
        lines = [line for line in figure.axes[0].lines if line.get_marker() == "o"]
        return [line.get_xydata().tolist() for line in lines]

    assert points(board.figure("scores_cats_V1_all")) == [[[0.3, 1], [0.1, 2]], [[0.5, 0]]]
    assert points(board.figure("layers_cats_net")) == [[[0, 0.1], [1, 0.5], [2, 0.3]], [[1, 0.5]]]
    (cloud,) = points(board.plot_units("cats", "net:two", "net:one"))
    assert np.mean(cloud, axis=0) == pytest.approx([0.1, 0.5])

    shown = board.plot_rdms("cats", "net:three").axes[1].images[0].get_array()
    upper = shown[np.triu_indices(len(shown), 1)]
    assert upper.mask.sum() == 6  # the pairs within a group
    stored = board.results[0].arrays["panel/0/rdm_fixed"][~upper.mask]
    assert (np.argsort(upper.compressed()) == np.argsort(stored)).all()
