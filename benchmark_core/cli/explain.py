"""`v1bench explain`."""

from collections.abc import Callable
from typing import Any

import click

from benchmark_core.cli import options

model = click.option("--model", "-m", required=True, help="name, name:layer or name[param=value].")
session = click.option("--session", help="By default, the first.")


@click.group()
def explain() -> None:
    """The papers' analyses: what a model has learned, and what its score depends on."""


def _analysis(name: str, function: str, help: str, *own: Callable[[Any], Any]) -> None:
    def command(out: str, **arguments: Any) -> None:
        from benchmark_core import explain as analyses

        explanation = getattr(analyses, function)(**arguments)
        click.echo(f"{explanation}\n")
        for path in explanation.write(out):
            click.echo(f"Wrote {path}")

    dataset = click.option("--dataset", "-d", required=True, help="A name, manifest or .npz file.")
    out = click.option("--out", default="v1bench-results/explain", show_default=True, metavar="DIR")
    for option in reversed((dataset, *own, options.plugin, out, options.debug)):
        command = option(command)
    explain.command(name, help=help)(command)


_analysis(
    "units",
    "best_units",
    "Each neuron's best-matching network unit, their layers, and deconvnet pictures.",
    model,
    click.option("--pictures", default=6, show_default=True, help="How many neurons to picture."),
)
_analysis(
    "hsm",
    "hsm_weights",
    "A fitted HSM's LGN fields, hidden-unit fields and output weights.",
    click.option("--model", "-m", default="hsm", show_default=True),
    session,
)
_analysis(
    "fields",
    "receptive_fields",
    "Neurons' receptive fields across models.",
    click.option("--model", "-m", "models", multiple=True, required=True),
    session,
    click.option("--unit", "units", multiple=True, help="By default, the six best predicted."),
)
_analysis(
    "sweep",
    "sweep",
    "Scores across a parameter's values or seeds, as in -m 'hsm[lgn=3|6|9]'.",
    model,
    options.jobs,
)
_analysis(
    "resample",
    "resample",
    "Validation r across resampled training data.",
    model,
    click.option("--draws", default=10, show_default=True),
)
