"""One test for each row of a baseline. pytest loads this at every start, so it imports little."""

from pathlib import Path

import pytest

FILES = pytest.StashKey[list[Path]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("v1bench_baselines", "v1bench baselines whose rows become tests", type="paths")
    group = parser.getgroup("v1bench")
    group.addoption(
        "--v1bench", action="append", default=[], metavar="FILE", help="test this baseline"
    )
    group.addoption(
        "--v1bench-margin",
        type=float,
        metavar="LOSS",
        help="fail only on worsening past this margin, and not on drift",
    )


def pytest_configure(config: pytest.Config) -> None:
    given = [config.invocation_params.dir / file for file in config.getoption("v1bench")]
    configured = config.getini("v1bench_baselines")
    config.stash[FILES] = [path.resolve() for path in (*given, *configured)]
    chose_tests = config.args_source == pytest.Config.ArgsSource.ARGS
    for path in given if chose_tests else (*given, *configured):
        if str(path) not in config.args:
            config.args.append(str(path))


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    files = parent.config.stash[FILES]
    if not files or file_path.resolve() not in files:
        return None
    from benchmark_core.gate.pytest_items import BaselineFile

    return BaselineFile.from_parent(parent, path=file_path)
