"""The shipped metrics: an ordinary plugin, as yours would be. See docs/metrics.md."""

from benchmark_core import MetricSpec, hookimpl

METRICS = {
    "validation_r": (
        "validation_r:ValidationR",
        "Pearson r between a unit's predicted and held-out responses, averaged over units.",
    ),
    "rdm_fixed": (
        "rdm_match:FixedRDM",
        "Spearman correlation between the dissimilarity matrix (RDM) of the model's features and "
        "each subject's, with nothing fitted.",
    ),
    "rdm_fitted": (
        "rdm_match:FittedRDM",
        "Spearman correlation between each subject's RDM and that of the model's held-out "
        "predictions for the other subjects' units.",
    ),
    "ccnorm": (
        "ccnorm:CCnorm",
        "Each unit's validation r over the most that its trial-to-trial noise allows.",
    ),
    "feve": (
        "feve:FEVE",
        "The fraction of explainable variance that is explained, averaged over reliable units.",
    ),
    "cka": (
        "cka:CKA",
        "Debiased linear centred kernel alignment between the features and each subject's units.",
    ),
    "rdm_crossnobis": (
        "crossnobis:Crossnobis",
        "Spearman correlation between the features' Euclidean RDM and each subject's "
        "cross-validated Mahalanobis RDM.",
    ),
    "tuning_match": (
        "tuning_match:TuningMatch",
        "1 - the Kolmogorov-Smirnov distance between a tuning property's distribution in a "
        "layer's units and in recorded neurons, averaged over properties.",
    ),
}


@hookimpl
def v1bench_metrics() -> list[MetricSpec]:
    return [MetricSpec(name, f"{__name__}.{at}", text) for name, (at, text) in METRICS.items()]
