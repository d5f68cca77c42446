"""A leaderboard as terminal text, Markdown, LaTeX and CSV. In each, a user's names stay text."""

import re
import textwrap
from collections.abc import Sequence

import pandas as pd
from tabulate import tabulate

from benchmark_core.report.summary import LEGEND, Section

WIDTH = 100


def terminal(sections: Sequence[Section]) -> str:
    blocks = []
    for section in sections:
        lines = [_wrap(section.title), _wrap(section.about)]
        if section.ranked:
            lines.append(_terminal_table(section.grid()))
        lines += [_wrap(note, "  ", "    ") for note in section.notes]
        blocks.append("\n".join(filter(None, lines)))
    if tables := [k for k, section in enumerate(sections) if section.ranked]:
        blocks.insert(tables[-1] + 1, "\n".join(map(_wrap, LEGEND)))
    return "\n\n".join(blocks) or "No results."


def markdown(sections: Sequence[Section]) -> str:
    blocks = ["# Leaderboard", _bullets(LEGEND)]
    for section in sections:
        blocks += [f"## {markdown_text(section.title)}", markdown_text(section.about)]
        if section.ranked:
            header, *lines = [[markdown_text(cell) for cell in line] for line in section.grid()]
            blocks.append(tabulate(lines, header, "pipe", disable_numparse=True))
        blocks.append(_bullets(section.notes))
    return "\n\n".join(filter(None, blocks)) + "\n"


def csv(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    texts = table.select_dtypes(exclude=["number", "bool", "boolean"])
    safe = texts.replace(r"^(\s*[=+\-@]|[\t\r])", r"'\1", regex=True)
    return table.assign(**safe).to_csv(index=False, lineterminator="\n")


def printable(text: str) -> str:
    """Line breaks become spaces; other control characters are spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)


def _terminal_table(grid: list[list[str]]) -> str:
    """A name too long for its column continues on the next line."""
    # Scores leave room for a sign; the texts above them must too.
    for line in grid[: 2 if not grid[1][0] else 1]:
        line[2:] = [cell if cell.startswith((" ", "-")) else f" {cell}" for cell in line[2:]]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    widths[1] = min(widths[1], WIDTH - sum(widths) + widths[1] - 2 * len(widths))
    lines = []
    for rank, model, *cells in grid:
        first, *rest = textwrap.wrap(printable(model), widths[1], break_on_hyphens=False) or [""]
        padded = map(str.ljust, [first, *cells], widths[1:])
        lines.append("  ".join([rank.rjust(widths[0]), *padded]).rstrip())
        lines += [" " * (widths[0] + 2) + part for part in rest]
    lines.insert(1, "-" * max(map(len, lines)))
    return "\n".join(lines)


def _wrap(text: str, first: str = "", rest: str = "") -> str:
    # A command in backticks stays on one line, so that it can be copied.
    text = re.sub(r"`[^`]{1,80}`", lambda match: match[0].replace(" ", "\0"), printable(text))
    lines = textwrap.wrap(
        text, WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )
    return "\n".join(lines).replace("\0", " ")


def _bullets(texts: Sequence[str]) -> str:
    return "\n".join(f"- {markdown_text(text)}" for text in texts)


def markdown_text(text: str) -> str:
    """An underscore within a word, and brackets that no link follows, are text as they are."""
    special = r"[\\`*|<>&~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(:])|^[#+=]|^-(?!\d)"
    return re.sub(special, r"\\\g<0>", " ".join(printable(text).split()))
