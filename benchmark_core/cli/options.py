"""Options that several subcommands share."""

import click

plugin = click.option(
    "--plugin", "plugins", multiple=True, metavar="FILE.py", help="A single-file plugin."
)
jobs = click.option(
    "--jobs", "-j", type=int, metavar="N", help="Jobs at once; by default, to suit the machine."
)
device = click.option("--device", default="cpu", help="A torch device, such as cuda.")
view = click.option(
    "--view",
    type=click.Choice(["auto", "full"]),
    default="auto",
    help="Show the models the part of the image that the units respond to, or all of it.",
)
no_cache = click.option("--no-cache", is_flag=True, help="Neither read nor write the cache.")
timeout = click.option(
    "--timeout", type=float, metavar="SECONDS", help="Fail a job that takes longer."
)


def _remember_debug(ctx: click.Context, param: click.Parameter, value: bool) -> None:
    ctx.meta["debug"] = ctx.meta.get("debug") or value


debug = click.option(
    "--debug", is_flag=True, expose_value=False, callback=_remember_debug, help="Show tracebacks."
)
