"""What decides a model's output: source, parameters, declared files, libraries and behaviour."""

import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from benchmark_core.errors import Unavailable
from benchmark_core.fingerprint import digest, file_digest
from benchmark_core.plugin_api.origin import Origin
from benchmark_core.plugin_api.specs import ModelSpec, Params, Spec
from benchmark_core.results.result import PROTOCOL_VERSION
from benchmark_core.running.source_code import Code, harness_files, read_code, source_digest

LIBRARIES = ("v1bench", "numpy", "scipy", "torch", "pillow", "numba")


@dataclass(frozen=True)
class ModelFingerprint:
    """`key` changes with any of the rest. `behaviour` sketches its outputs on a few stimuli."""

    key: str
    modules: dict[str, Path]
    files: dict[Path, str]
    libraries: dict[str, str]
    behaviour: dict[str, list[float]] = field(default_factory=dict)


def declared(
    spec: ModelSpec, origin: Origin | None, settings: Sequence[Params]
) -> ModelFingerprint:
    """All that is known before the model is built. Raises `Unavailable` if a file is missing."""
    paths = {Path(p) for params in settings for p in (spec.files(params) if spec.files else ())}
    for path in paths:
        if not path.exists():
            raise Unavailable(f"{spec.name} needs {path}, which doesn't exist.")
    texts = (value for params in settings for value in params.values() if isinstance(value, str))
    paths |= {Path(text) for text in texts if os.path.isfile(text)}  # noqa: PTH113
    files = {path.absolute(): file_digest(path) for path in sorted(paths)}
    if origin is None:
        return ModelFingerprint("", {}, files, _versions(()))

    code, hooks = code_of(spec, origin), code_of(None, origin)
    sources = {str(path): file_digest(path) for path in (code.modules | hooks.modules).values()}
    versions = _versions(tuple(sorted(code.libraries)))
    key = digest(
        [str(origin.file), origin.module, spec.name, list(settings)],
        sources,
        {str(path): content for path, content in files.items()},
        versions,
        harness_key(),
    )
    return ModelFingerprint(key, code.modules, files, versions)


def code_of(spec: Spec | None, origin: Origin) -> Code:
    """The modules behind a spec's factory; without a spec, those behind the plugin's hooks."""
    start: str | Path = origin.file or origin.module.partition(":")[0]
    if spec is not None and isinstance(spec.factory, str):
        start = spec.factory.partition(":")[0]
    own = origin.module.replace(":", ".").partition(".")[0]
    return read_code([start], origin.file.parent if origin.file else None, own)


def source_digests(modules: dict[str, Path]) -> dict[str, str]:
    return {name: source_digest(path) for name, path in sorted(modules.items())}


@cache
def harness_key() -> str:
    """The harness as this process loaded it, with the libraries that its scores rest on."""
    return digest(PROTOCOL_VERSION, harness_digest(), _versions(()))


@cache
def harness_digest() -> str:
    """The harness's code, wherever it is installed and whatever its line endings."""
    return digest([path.read_text("utf-8") for path in harness_files()])


def _versions(names: tuple[str, ...]) -> dict[str, str]:
    found = {name: _version(name) for name in (*LIBRARIES, *names)}
    return {"python": platform.python_version()} | {k: v for k, v in found.items() if v}


@cache
def _version(name: str) -> str | None:
    try:
        return version({"sklearn": "scikit-learn", "skimage": "scikit-image"}.get(name, name))
    except PackageNotFoundError:  # the standard library, or an import name that differs
        return None
