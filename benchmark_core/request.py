"""What users type for a model or dataset: `name`, `name:layer`, `name[param=value,...]`."""

import json
import math
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from benchmark_core.errors import InputError

DEFAULT_METRICS = ("validation_r", "rdm_fixed", "rdm_fitted")
DEFAULT_TUNING_METRIC = "tuning_match"  # in their place, on a dataset of histograms
DEFAULT_READOUT = "ridge"

_SHAPE = re.compile(r"([^:\[\]]+)(?::([^\[\]]+))?(?:\[(.*)\])?(?::([^\[\]]+))?", re.DOTALL)
_ATOM = r"""(?:"(?:[^"\\]|\\.)*"|'[^']*'|[^,|"']+)"""
_PARAM = re.compile(rf"\s*([A-Za-z_][\w-]*)\s*=\s*({_ATOM}(?:\s*\|\s*{_ATOM})*)\s*(?:,|$)")
_NAMES = ("session", "subject", "area")
_WORDS = {"true": True, "false": False, "none": None}


@dataclass(frozen=True)
class Request:
    """A list among `params` holds the values to search."""

    name: str
    layer: str = ""
    params: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return label(self.name, self.layer, self.params)


def parse(text: str) -> Request:
    shape = _SHAPE.fullmatch(text.strip())
    if not shape or (shape[2] and shape[4]):
        raise InputError(f"Can't read {text!r}. Write name, name:layer or name[param=value,...].")
    params: dict[str, Any] = {}
    inside, position = (shape[3] or "").strip(), 0
    while position < len(inside):
        match = _PARAM.match(inside, position)
        if not match:
            raise InputError(
                f"Can't read {inside[position:]!r} in {text!r}. Write param=value, with commas "
                "between parameters and | between values to search."
            )
        key = match[1].replace("-", "_")
        if key in params:
            raise InputError(f"{text!r} sets {key} twice. To search values, write {key}=a|b.")
        atoms = re.findall(rf"\s*({_ATOM})\s*(?:\||$)", match[2])
        values = [_value(atom.strip(), is_name=key in _NAMES) for atom in atoms]
        params[key] = values[0] if len(values) == 1 else values
        position = match.end()
    return Request(shape[1].strip(), (shape[2] or shape[4] or "").strip(), params)


def label(name: str, layer: str, params: Mapping[str, Any]) -> str:
    """The one spelling of a request, which `parse` reads back."""
    inside = ",".join(f"{key}={format_value(params[key])}" for key in sorted(params))
    return name + (f":{layer}" if layer else "") + (f"[{inside}]" if inside else "")


def split_params(text: str) -> tuple[str, dict[str, Any]]:
    """A name or path, and the parameters in brackets after it. A file's own brackets stay."""
    match = re.fullmatch(r"(.+)(\[[^\[]*=.*\])\s*", text, re.DOTALL)
    if not match or os.path.exists(text):  # noqa: PTH110
        return text, {}
    return match[1].strip(), parse(f"_{match[2]}").params


def command(
    model: str, dataset: str, metrics: Sequence[str], plugins: Sequence[str], device: str, view: str
) -> str:
    """The command that scores one row again."""
    words = ["v1bench", "run", *(word for file in plugins for word in ("--plugin", file))]
    words += ["-m", model, "-d", dataset]
    if tuple(metrics) != DEFAULT_METRICS:
        words += [word for metric in metrics for word in ("--metric", metric)]
    words += ["--view", view] * (view != "auto")
    return shlex.join(words + ["--device", device] * (device != "cpu"))


def format_value(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "|".join(map(format_value, value))
    if not isinstance(value, str):
        return str(value).lower()
    plain = re.fullmatch(r"""[^,|"']+""", value) and _value(value.strip()) == value
    return value if plain else json.dumps(value, ensure_ascii=False)


def _value(text: str, is_name: bool = False) -> Any:
    """A name, such as 01 or 1.10, stays text if a number would be spelled otherwise."""
    if is_name and not text.startswith(("'", '"')) and format_value(_value(text)) != text:
        return text
    if text.startswith("'"):
        return text[1:-1]
    if text.startswith('"'):
        return re.sub(r'\\([\\"])', r"\1", text[1:-1])
    if re.fullmatch(r"[+-]?\d+", text):
        return int(text)
    if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text) and math.isfinite(float(text)):
        return float(text)
    return _WORDS.get(text.lower(), text)
