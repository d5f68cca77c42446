"""`v1bench explain`."""

from collections.abc import Callable
from typing import Any

import click

from benchmark_core.cli import options

model = click.option("--model", "-m", required=True, help="name, name:layer or name[param=value].")
models = click.option(
    "--model", "-m", "models", multiple=True, required=True, help="As for `run`; repeat it."
)
session = click.option("--session", help="By default, the first.")
units = click.option("--unit", "units", multiple=True, help="By default, the best predicted.")
best = click.option("--best", default=6, show_default=True, help="How many, without --unit.")


class _Analyses(click.Group):
    """Adds the installed plugins' analyses, but only when it is asked for one or for the list."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        from benchmark_core.plugin_api.registry import Registry
        from benchmark_core.plugin_api.specs import AnalysisSpec

        for name, entry in Registry.discover().all(AnalysisSpec).items():
            if name not in self.commands:
                usual = click.option("--model", "-m", help="By default, the analysis's own.")
                _analysis(name, entry, entry.spec.description, usual, session, options.view)
        return super().list_commands(ctx)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands:
            self.list_commands(ctx)
        return super().get_command(ctx, cmd_name)


@click.group(cls=_Analyses)
def explain() -> None:
    """What a model has learned, and what its score depends on."""


def _analysis(name: str, function: Any, help: str, *own: Callable[[Any], Any]) -> None:
    """`function` is a name in `benchmark_core.explain`, or a plugin's entry."""

    def command(out: str, **arguments: Any) -> None:
        from benchmark_core import explain as analyses
        from benchmark_core.output import OutputFolder
        from benchmark_core.plugin_api.loaded_model import call_factory

        OutputFolder(out)  # refuses a file now, and not after the work
        given = {key: value for key, value in arguments.items() if value is not None}
        if isinstance(function, str):
            explanation = getattr(analyses, function)(**given)
        else:
            with function.loaded() as spec:
                if given["view"] == "auto":  # an analysis need not offer another
                    del given["view"]
                explanation = call_factory(spec.load_factory(), given, f"explain {name}")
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
    "fields",
    "receptive_fields",
    "Neurons' receptive fields across models.",
    models,
    session,
    units,
    options.view,
)
_analysis(
    "sweep",
    "sweep",
    "Scores across a parameter's values or seeds, as in -m 'hsm[lgn=3|6|9]'.",
    model,
    options.jobs,
    options.view,
)
_analysis(
    "resample",
    "resample",
    "Validation r across resampled training data.",
    model,
    click.option("--draws", default=10, show_default=True),
    options.view,
)
_analysis(
    "partition",
    "partition",
    "The held-out variance that is unique to each of two models, and shared: -m A -m B.",
    models,
    options.view,
)
_analysis(
    "learning-curve",
    "learning_curve",
    "Validation r against the number of training stimuli.",
    models,
    click.option(
        "--size", "sizes", type=int, multiple=True, help="A number of training stimuli; repeat it."
    ),
    click.option("--draws", default=5, show_default=True, help="Training sets of each size."),
    options.view,
)
_analysis(
    "exciting",
    "exciting_stimuli",
    "Neurons' most exciting stimuli, and a synthesised one at a fixed contrast.",
    model,
    session,
    units,
    best,
    click.option("--contrast", default=0.05, show_default=True, help="RMS, where white is 1."),
    click.option("--size", default=32, show_default=True, help="The picture's side, in pixels."),
    click.option("--steps", default=10, show_default=True, help="0 synthesises nothing."),
    options.view,
)
_analysis(
    "tuning",
    "tuning",
    "Neurons' orientation, frequency and size tuning, as a fitted model predicts it.",
    model,
    session,
    units,
    best,
    click.option("--contrast", type=float, help="Up to 1. By default, like the stimuli's."),
    click.option("--quick", is_flag=True, help="Search fewer gratings for each unit's best."),
    options.view,
)
