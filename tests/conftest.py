import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")

SHARED = Path(os.environ.get("V1BENCH_SHARED", Path(__file__).parents[2] / "shared"))


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path_factory):
    """No test sees the user's cache, data or weights."""
    monkeypatch.setenv("V1BENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.delenv("V1BENCH_DATA", raising=False)
    monkeypatch.delenv("V1BENCH_ALEXNET_WEIGHTS", raising=False)


@pytest.fixture(scope="session")
def shared():
    """The folder of recordings and reference files, which can't be redistributed."""
    if not SHARED.is_dir():
        pytest.skip(f"needs the recordings and reference files in {SHARED} (see CONTRIBUTING.md)")
    return SHARED


@pytest.fixture
def mirror(isolated, shared, monkeypatch):
    """The real recordings and AlexNet's conv weights, as a user with a mirror has them."""
    monkeypatch.setenv("V1BENCH_DATA", str(shared / "data"))
    weights = shared / "reference" / "alexnet_features.safetensors"
    monkeypatch.setenv("V1BENCH_ALEXNET_WEIGHTS", str(weights))
    return shared
