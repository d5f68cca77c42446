"""The protocol: how one model gets its scores on one dataset.

docs/architecture.md has the diagram and the glossary, and docs/protocol.md the reasons.
"""

from collections import defaultdict
from collections.abc import Mapping

from benchmark_core.data.prepared import PreparedDataset
from benchmark_core.data.view import WHOLE
from benchmark_core.plugin_api.metric import Metric
from benchmark_core.protocol.cross_validation import cross_validate
from benchmark_core.protocol.extraction import extract
from benchmark_core.protocol.model_selection import Candidate, select
from benchmark_core.protocol.requested_model import RequestedModel
from benchmark_core.protocol.scores import ScoreTable, score
from benchmark_core.protocol.tuning_scores import evaluate_tuning
from benchmark_core.protocol.views import with_view
from benchmark_core.protocol.workspace import Workspace


def evaluate(
    model: RequestedModel,
    data: PreparedDataset,
    metrics: Mapping[str, Metric],
    workspace: Workspace,
) -> dict[str, ScoreTable]:
    """Score a model. There is a table for each of its leaderboard rows: each layer, and "best".

    A model may be searched over several settings of its parameters. Each layer under each setting
    is a candidate. The workspace holds the cache, the memory limit and the progress display, none
    of which changes a score.
    """
    if data.histograms:  # there are no responses to predict: the model's own units are measured
        return evaluate_tuning(model, data, metrics, workspace)
    if model.first.stimulus_ids is not None:  # stored features can't be shown another view
        data = with_view(data, WHOLE)
    candidates: dict[tuple[str, str], Candidate] = defaultdict(Candidate)
    for setting in model.settings:
        loaded = model.load(setting)
        # What is fitted to the responses: the readout, or an encoding model itself.
        learner = model.learner(setting)

        for shown in data.presentations:
            # 1. Present the stimuli at the size and in the colours that the model asks for. All
            #    models see the same part of them, which views.py found on training data.
            images = loaded.present(data.stimuli.through(shown.view), shown.stimuli)

            # 2. Extract each layer and its RDMs. No response is involved. An encoding model's own
            #    input counts as a layer, so both kinds of model take the steps below.
            for layer in extract(model, loaded, learner, images, shown, data, metrics, workspace):
                candidate = candidates[layer.name, model.describe(layer.name, setting)]
                candidate.add(layer, shown.view)

                # 3. Cross-validate: fit to each fold's training stimuli, predict its held-out
                #    ones, and centre those predictions on the model's own training mean.
                candidate.fits += cross_validate(
                    learner, layer, shown, data, model.choosing, workspace
                )

    # 4. Select among each row's candidates, never on the data that scores the choice: predictions
    #    by their error within the training stimuli, and RDMs by their match to other subjects.
    rows = {row: select(model.candidates_of(row, candidates), data, metrics) for row in model.rows}

    # 5. Score each area and subset by each metric, with its ceiling and a bootstrap over groups of
    #    stimuli. A new metric is a plugin: see metrics/validation_r.py for a short one.
    return score(rows, data, metrics, model.ceiling_readout, workspace)
