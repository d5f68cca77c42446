"""The source files that a plugin is made of, found without importing it."""

import ast
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from benchmark_core.fingerprint import digest
from benchmark_core.plugin_api.origin import CORE, is_library

# The harness's parts that only present results, or call the rest.
_NOT_SCORING = {"cli", "report", "explain", "gate", "inspection"}


@dataclass
class Code:
    """Local modules by name, and the libraries that they import."""

    modules: dict[str, Path] = field(default_factory=dict)
    libraries: set[str] = field(default_factory=set)


def read_code(start: Iterable[str | Path], folder: Path | None, own: str) -> Code:
    """Follow imports from these modules or files through all that is not an installed library.

    `folder` is searched first, and the package `own` is followed even if it is installed.
    """
    code, seen = Code(), set()
    pending = list(start)
    while pending:
        item = pending.pop()
        if item in seen:
            continue
        seen.add(item)
        name = item.stem if isinstance(item, Path) else item
        top = name.partition(".")[0]
        path = item if isinstance(item, Path) else _locate(name, folder)
        if not isinstance(item, Path) and top != own and (path is None or is_library(path)):
            if top not in code.modules:
                code.libraries.add(top)
        elif path is not None:
            code.modules[name] = path
            if path.suffix == ".py":
                package = name if path.stem == "__init__" else name.rpartition(".")[0]
                pending += _imports(path, path.read_bytes(), package)
    return code


def source_digest(path: Path) -> str:
    """A hash of a module that ignores its comments and layout."""
    source = path.read_bytes()
    return digest(ast.unparse(ast.parse(source)) if path.suffix == ".py" else source.hex())


def harness_files() -> list[Path]:
    files = CORE.rglob("*.py")
    return sorted(f for f in files if f.relative_to(CORE).parts[0] not in _NOT_SCORING)


@lru_cache(maxsize=1024)  # a package's models share most of their modules
def _imports(path: Path, source: bytes, package: str) -> tuple[str, ...]:
    names: list[str] = []
    for node in ast.walk(ast.parse(source, path)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package.rsplit(".", node.level - 1)[0] if node.level else ""
            if module := ".".join(filter(None, (base, node.module))):
                names += [module, *(f"{module}.{alias.name}" for alias in node.names)]
    return tuple(names)


def _locate(name: str, folder: Path | None) -> Path | None:
    """A module's file. Unlike importlib, this doesn't import the packages above it."""
    top, *rest = name.split(".")
    spec = PathFinder.find_spec(top, [str(folder)]) if folder else None
    if spec is None or not spec.has_location:
        if top in sys.stdlib_module_names or top == "__main__":
            return None
        spec = find_spec(top) or spec
    if spec is None:
        return None
    if not rest:
        return Path(spec.origin).resolve() if spec.origin and spec.has_location else None
    for root in spec.submodule_search_locations or ():
        base = Path(root, *rest)
        for path in (base / "__init__.py", base.with_name(f"{base.name}.py")):
            if path.is_file():
                return path.resolve()
    return None
