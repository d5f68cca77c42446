"""The files that a manifest's paths stand for."""

import glob
import re
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from natsort import natsorted

from benchmark_core import InputError
from v1bench_datasets.readers import open_arrays
from v1bench_datasets.readers.base import Source

FIELD = r"\{(\w+)\}"


@dataclass(frozen=True)
class Files:
    """Paths start from `folder`. `fields` are what the {names} in a session's `file` matched."""

    folder: Path
    stack: ExitStack
    fields: Mapping[str, str] = field(default_factory=dict)
    opened: dict[Path, Source] = field(default_factory=dict)

    def fill(self, text: str) -> str:
        return re.sub(FIELD, lambda match: self.fields.get(match[1], match[0]), text)

    def path(self, text: str) -> Path:
        path = self.folder / Path(self.fill(text)).expanduser()
        if not path.exists():
            raise InputError(f"There is no file {path}. Paths start from the manifest's folder.")
        return path

    def open(self, path: Path) -> Source:
        if path not in self.opened:
            self.opened[path] = self.stack.enter_context(closing(open_arrays(path)))
        return self.opened[path]

    def scoped(self, stack: ExitStack) -> "Files":
        """What is opened from here on is closed with `stack`."""
        return replace(self, stack=stack, opened={})

    def matches(self, text: str) -> list[tuple[Path, str, "Files"]]:
        """Each file that a pattern of * and {name} covers, with its name and its fields."""
        if not re.search(rf"\*|{FIELD}", text) or (self.folder / text).exists():
            return [(self.path(text), Path(text).with_suffix("").as_posix(), self)]
        text = Path(text).expanduser().as_posix()
        wildcard, regex = "", ""
        for part in re.split(r"(\*|\{[^\W\d]\w*\})", text):
            named = re.fullmatch(FIELD, part)
            wildcard += "*" if named or part == "*" else glob.escape(part)
            if named:
                group = f"(?P<{named[1]}>[^/]+?)"
                regex += f"(?P={named[1]})" if group in regex else group
            else:
                regex += "[^/]*" if part == "*" else re.escape(part)
        found = []
        for name in natsorted(glob.glob(wildcard, root_dir=self.folder)):  # noqa: PTH207
            path = Path(name)
            if (match := re.fullmatch(regex, path.as_posix())) and not path.name.startswith("~$"):
                files = replace(self, fields=match.groupdict())
                found.append((self.folder / path, path.with_suffix("").as_posix(), files))
        if not found:
            raise InputError(f"No file matches {text} in {self.folder}.")
        return found
