"""A model fitted again to other training sets, and tested on the same held-out stimuli."""

from collections.abc import Sequence
from dataclasses import replace

from benchmark_core.data.prepared import PreparedDataset, SessionGroup
from benchmark_core.protocol.evaluate import evaluate
from benchmark_core.protocol.model_selection import Predictions
from benchmark_core.protocol.requested_model import RequestedModel
from benchmark_core.protocol.workspace import Workspace


def refits(
    model: RequestedModel, data: PreparedDataset, variants: Sequence[Sequence[SessionGroup]]
) -> dict[str, list[Predictions]]:
    """For each of the model's rows that can be fitted, its predictions under each variant.

    A variant is `data.session_groups`, with other training rows in their `splits`.
    """
    # All variants are session groups of one evaluation, so that features are computed once.
    groups, n = [own for variant in variants for own in variant], len(data.session_groups)
    tables = evaluate(model, replace(data, session_groups=groups, rdm_sets=[]), {}, Workspace())
    rows = {layer: table.predictions for layer, table in tables.items()}
    if len(problems := [row.problem for row in rows.values() if row.problem]) == len(rows):
        raise problems[0]
    return {
        layer: [
            Predictions({k: row.responses[first + k] for k in range(n)})
            for first in range(0, len(groups), n)
        ]
        for layer, row in rows.items()
        if not row.problem
    }
