"""Check a dataset and put it in the one order that every score is computed from."""

from benchmark_core.data.dataset import Dataset, Session, SubjectRDM
from benchmark_core.data.histograms import Histogram, checked_histograms, sample_gratings
from benchmark_core.data.prepared import PreparedDataset
from benchmark_core.data.sessions import group_sessions, session_names
from benchmark_core.data.stimulus_table import stimulus_table
from benchmark_core.data.subject_rdms import given_rdms, recorded_rdms
from benchmark_core.errors import InputError


def prepare(dataset: Dataset) -> PreparedDataset:
    """Raises `InputError`, naming the cause, for anything that could make a score wrong."""
    kinds = (dataset.sessions, Session), (dataset.rdms, SubjectRDM), (dataset.histograms, Histogram)
    for given, kind in kinds:
        if not isinstance(given, list | tuple) or not all(isinstance(one, kind) for one in given):
            raise InputError(
                "Give lists, as in Dataset(images, [Session(responses)]), "
                "Dataset(images, rdms=[SubjectRDM(rdm, subject=...)]) or "
                "Dataset(histograms=[Histogram(...)])."
            )
    if dataset.histograms:
        return _of_histograms(dataset)
    if bool(len(dataset.sessions)) == bool(len(dataset.rdms)):
        raise InputError("A dataset needs either sessions of responses or RDMs, and not both.")
    table = stimulus_table(dataset)
    groups, excluded = group_sessions(dataset.sessions, table)
    rdm_sets = recorded_rdms(groups, table) if groups else given_rdms(dataset.rdms, table)
    names = session_names(dataset.sessions)
    return PreparedDataset(table, groups, rdm_sets, excluded, dataset.simulated, names)


def _of_histograms(dataset: Dataset) -> PreparedDataset:
    if len(dataset.images) or dataset.sessions or dataset.rdms:
        raise InputError(
            "A dataset of histograms takes no images, sessions or RDMs, since models are shown "
            "gratings. Put those in a dataset of their own."
        )
    table = stimulus_table(Dataset(sample_gratings(), group="none"))
    histograms = checked_histograms(dataset.histograms)
    return PreparedDataset(table, [], [], {}, dataset.simulated, [], histograms)
