"""`v1bench inspect`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from benchmark_core.cli import options
from benchmark_core.errors import InputError

if TYPE_CHECKING:
    from benchmark_core.plugin_api.models import Input
    from benchmark_core.plugin_api.registry import Registry


@click.command()
@click.argument("dataset")
@click.option("--model", "-m", help="Show the stimuli as this model gets them.")
@options.plugin
@click.option(
    "--out",
    default="v1bench-results",
    show_default=True,
    metavar="DIR",
    help="For the contact sheet.",
)
@options.view
@options.no_cache
def inspect(
    dataset: str, model: str | None, plugins: Sequence[str], out: str, view: str, no_cache: bool
) -> None:
    """Show a dataset's sizes, reliability, ceilings and checks, and draw its stimuli.

    DATASET is a name, a manifest or an .npz file. For any other data file, or a folder, this
    lists what it holds and prints a manifest to start from.
    """
    from benchmark_core.data.guards import Finding
    from benchmark_core.data.view import WHOLE
    from benchmark_core.inspection.report import about_trials, report
    from benchmark_core.inspection.sheet import contact_sheet
    from benchmark_core.output import OutputFolder
    from benchmark_core.plugin_api.models import Input
    from benchmark_core.plugin_api.registry import Registry
    from benchmark_core.plugin_api.specs import DatasetSpec
    from benchmark_core.running.execute import default_ceilings
    from benchmark_core.running.found_views import views_used
    from benchmark_core.running.selection import select_dataset

    registry, path = Registry.discover(plugins), Path(dataset)
    is_file = dataset not in registry.all(DatasetSpec) and path.exists()
    if is_file and not registry.ask("v1bench_open_dataset", path):
        if not (answer := registry.ask("v1bench_describe_file", path)):
            raise InputError(f"No plugin reads {path}. docs/own-data.md lists the formats.")
        click.echo(answer[0])
        return

    input = _input(model, registry) if model else Input(color=None)
    findings: list[Finding] = []
    choice = replace(select_dataset(dataset, registry), view=view)
    data, info = choice.prepared(given := choice.read(), findings.extend, not no_cache)
    findings += about_trials(given)
    click.echo(report(data, info, default_ceilings(data, registry, not no_cache), findings))
    name = re.sub(r"[^\w.=-]+", "_", " ".join(filter(None, (info.label, model))))
    title = f"{info.label} as {model} sees it" if model else info.label
    title += " (simulated)" * info.simulated
    views = [own for own, _ in views_used(data).most_common()] or [WHOLE]
    if model:
        picture = contact_sheet(data.stimuli.through(views[0]), input, title)
    else:
        picture = contact_sheet(data.stimuli, input, title, views)
    (sheet,) = OutputFolder(out).write({f"stimuli-{name[:60].strip('_')}.png": picture})
    click.echo(f"\nContact sheet: {sheet}")
    if input.degrees and not data.stimuli.degrees and not data.histograms:
        click.echo(
            f"{model} spans {input.degrees:g} degrees; without the dataset's, images fill it."
        )


def _input(model: str, registry: "Registry") -> "Input":
    from benchmark_core.explain.study import imported
    from benchmark_core.running.selection import select_models

    with imported(select_models(model, registry)[0]) as requested:
        if requested.settings[1:]:
            raise InputError(f"{model} is a search. Give one value for each parameter.")
        return requested.first.input
