"""The arrays that a result keeps beside its scores. docs/results.md lists them."""

from collections.abc import Mapping

import numpy as np

from benchmark_core.data.histograms import PROPERTIES
from benchmark_core.data.prepared import PreparedDataset
from benchmark_core.fingerprint import digest
from benchmark_core.plugin_api.metric import Metric, RDMMetric
from benchmark_core.protocol.model_selection import Predictions
from benchmark_core.protocol.subsets import neural_rdms
from benchmark_core.results.result import Histograms
from benchmark_core.results.scored import UNIT_LABELS
from benchmark_core.scoring.correlation import pearson
from benchmark_core.scoring.reliability import feve, spe


def stored_arrays(
    row: Predictions, data: PreparedDataset, metrics: Mapping[str, Metric]
) -> dict[str, np.ndarray]:
    if data.histograms:
        return {f"tuning/{name}": own.astype(np.float32) for name, own in row.tuning.items()}
    return _units(row, data) | _rdms(row, data, metrics) | _marks(data)


def stored_histograms(row: Predictions, data: PreparedDataset) -> dict[str, Histograms]:
    return {
        own.name: Histograms(
            PROPERTIES[own.name].title,
            own.study,
            np.asarray(own.edges).tolist(),
            own.totals.tolist(),
            own.count(row.tuning[own.name]).tolist(),
        )
        for own in data.histograms
        if own.name in row.tuning
    }


def _units(row: Predictions, data: PreparedDataset) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    tables = []
    for number, predicted in sorted(row.responses.items()):
        sessions = data.session_groups[number]
        arrays |= {
            f"block/{number}/stimuli": data.stimuli.ids[sessions.scored],
            f"block/{number}/subsets": data.table.subsets[sessions.scored],
            f"block/{number}/fold": predicted.fold,
            f"block/{number}/centred": predicted.centred,
            f"block/{number}/centres": predicted.means + sessions.offset,
        }
        mean, noise, n = sessions.responses[sessions.held_out], sessions.noise, len(sessions.unit)
        table = {name: getattr(sessions, name) for name in UNIT_LABELS}
        table |= {"block": np.full(n, number), "r": pearson(predicted.centred, mean)}
        table |= dict.fromkeys(("ccmax", "ccnorm", "feve", "spe"), np.full(n, np.nan))
        if noise is not None:
            by_fold = predicted.centred + predicted.means[predicted.fold]
            table |= {"ccmax": noise.ccmax, "ccnorm": table["r"] / noise.ccmax}
            table |= {"feve": feve(by_fold, mean, noise), "spe": spe(by_fold, mean, noise)}
        tables.append(table)
    for name in tables[0] if tables else ():
        arrays[f"units/{name}"] = np.concatenate([table[name] for table in tables])
    return arrays


def _rdms(
    row: Predictions, data: PreparedDataset, metrics: Mapping[str, Metric]
) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for number, own in enumerate(data.rdm_sets if row.rdms else ()):
        stored = {
            "area": np.array(own.area),
            "stimuli": data.stimuli.ids[own.stimuli],
            "groups": data.table.groups[own.stimuli],
            "subsets": data.table.subsets[own.stimuli],
            "subjects": np.array(own.subjects),
            "neural": own.rdms,
        }
        for name, rdms in row.rdms.items():
            stored[name], metric = rdms[number], metrics[name]
            if isinstance(metric, RDMMetric) and metric.has_own_neural_rdm:
                neural, blank = (
                    neural_rdms(data, number, metric),
                    np.full(own.rdms.shape[1], np.nan),
                )
                stored[f"{name}/neural"] = np.array([neural.get(s, blank) for s in own.subjects])
        arrays |= {f"panel/{number}/{name}": array for name, array in stored.items()}
    return arrays


def _marks(data: PreparedDataset) -> dict[str, np.ndarray]:
    """Short hashes of the scored stimuli and of each recording, to find datasets that overlap."""
    scored = [own.scored for own in data.session_groups] + [own.stimuli for own in data.rdm_sets]
    recordings = [unit for own in data.session_groups for unit in own.responses.T]
    recordings = recordings or [rdm for own in data.rdm_sets for rdm in own.rdms]
    hashes = {
        "stimuli": data.stimuli.digests[np.unique(np.concatenate(scored))].tolist(),
        "recordings": [digest(np.sort(own).astype(np.float32)) for own in recordings],
    }
    return {f"marks/{k}": np.unique([int(h[:15], 16) for h in own]) for k, own in hashes.items()}
