"""A model as the user asked for it: its settings to search, its readout and its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from benchmark_core.errors import InputError, unknown
from benchmark_core.plugin_api.learner import Learner
from benchmark_core.plugin_api.loaded_model import LoadedModel, build, search_settings
from benchmark_core.plugin_api.specs import ModelSpec, Params
from benchmark_core.request import label
from benchmark_core.results.result import BEST

T = TypeVar("T")


@dataclass
class RequestedModel:
    """`layers` are the rows asked for, or None for all. An encoding model ignores `readout`."""

    spec: ModelSpec
    params: Params
    layers: Sequence[str] | None
    readout: Learner
    default_readout: Learner
    device: str = "cpu"
    trusted: bool = False

    @cached_property
    def settings(self) -> list[Params]:
        return search_settings(self.spec, self.params)

    @cached_property
    def first(self) -> LoadedModel:
        """The model under its first setting."""
        return build(self.spec, self.settings[0], self.device)

    def load(self, setting: Params) -> LoadedModel:
        return self.first if setting is self.settings[0] else build(self.spec, setting, self.device)

    def learner(self, setting: Params) -> Learner:
        if self.first.encodes:
            learner = Learner.of_model(self.spec, setting, self.device, self.trusted)
            return replace(learner, thread_safe=self.first.thread_safe)
        return self.readout

    @property
    def ceiling_readout(self) -> Learner:
        """For the lower ceiling. It reads other subjects' units, which form no map."""
        own = not self.first.encodes and self.readout.needs != "maps"
        return self.readout if own else self.default_readout

    @cached_property
    def rows(self) -> list[str]:
        """The layer name of each leaderboard row; "" where the model has just one row."""
        layers = self.first.layers
        if self.first.encodes or len(layers) == 1:
            if others := set(self.layers or ()) - {*layers, BEST}:
                raise InputError(f"{self.spec.name} has no layers; leave out ':{min(others)}'.")
            return [""]
        for layer in self.layers or ():
            if layer not in (*layers, BEST):
                raise unknown(f"layer of {self.spec.name}", layer, (*layers, BEST))
        return [layer for layer in (*layers, BEST) if self.layers is None or layer in self.layers]

    @property
    def choosing(self) -> bool:
        """Whether any row chooses its predictions among several candidates."""
        return len(self.settings) > 1 or BEST in self.rows

    def needed_layers(self, loaded: LoadedModel) -> list[str]:
        every = not {"", BEST}.isdisjoint(self.rows)
        return [layer for layer in loaded.layers if every or layer in self.rows]

    def available_layers(self, loaded: LoadedModel) -> list[str]:
        return [layer for layer in self.needed_layers(loaded) if layer not in loaded.unavailable]

    def describe(self, layer: str, setting: Params) -> str:
        """A candidate's name: what sets its layer and setting apart from the others."""
        varied = {k: v for k, v in setting.items() if any(s[k] != v for s in self.settings)}
        return label(layer if len(self.first.layers) > 1 else "", "", varied)

    def candidates_of(
        self, row: str, candidates: Mapping[tuple[str, str], T]
    ) -> list[tuple[str, T]]:
        """Those that a row chooses among, with their names. They are keyed by (layer, name)."""
        return [
            (name, own) for (layer, name), own in candidates.items() if row in ("", BEST, layer)
        ]
