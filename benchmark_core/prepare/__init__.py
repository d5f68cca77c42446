"""Check a dataset and put it in the one order that every score is computed from."""

from benchmark_core.dataset import Dataset, Session, SubjectRDM
from benchmark_core.errors import InputError
from benchmark_core.prepare.blocks import make_blocks
from benchmark_core.prepare.layout import Benchmark, Block, Panel
from benchmark_core.prepare.panels import given_panels, recorded_panels
from benchmark_core.prepare.stimulus_table import stimulus_table

__all__ = ["Benchmark", "Block", "Panel", "prepare"]


def prepare(dataset: Dataset) -> Benchmark:
    """Raises `InputError`, naming the cause, for anything that could make a score wrong."""
    for given, kind in ((dataset.sessions, Session), (dataset.rdms, SubjectRDM)):
        if not isinstance(given, list | tuple) or not all(isinstance(one, kind) for one in given):
            raise InputError(
                "Give lists, as in Dataset(images, [Session(responses)]) or "
                "Dataset(images, rdms=[SubjectRDM(rdm, subject=...)])."
            )
    if bool(len(dataset.sessions)) == bool(len(dataset.rdms)):
        raise InputError("A dataset needs either sessions of responses or RDMs, and not both.")
    table = stimulus_table(dataset)
    blocks, excluded = make_blocks(dataset.sessions, table)
    panels = recorded_panels(blocks) if blocks else given_panels(dataset.rdms, table)
    return Benchmark(table, blocks, panels, excluded, dataset.simulated, dataset.aligned)
