"""The `v1bench` command. Subcommands import what they need late, so that it starts fast."""

import atexit
import gc
import logging
import sys
from typing import Any

import click

from benchmark_core.cli import (
    authoring,
    cache,
    explain,
    gate,
    inspect,
    leaderboard,
    listing,
    options,
    run,
)
from benchmark_core.errors import V1benchError


class _Commands(click.Group):
    """Gives every subcommand --debug; without it, a user's mistake is one line and an exit code."""

    def add_command(self, cmd: click.Command, name: str | None = None) -> None:
        super().add_command(options.debug(cmd), name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("Interrupted. Finished jobs are kept; run again to resume.", err=True)
            sys.exit(130)
        except BrokenPipeError:
            raise  # click ends quietly
        except (V1benchError, OSError) as error:
            if ctx.meta.get("debug"):
                logging.getLogger("v1bench").exception("Traceback")
            click.echo(f"Error: {error}", err=True)
            sys.exit(getattr(error, "exit_code", 2))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="v1bench")
@options.debug
def main() -> None:
    """Score models of early visual cortex against recordings."""
    logging.basicConfig(format="Warning: %(message)s")
    # Python would spend a tenth of a short command searching its libraries' objects for garbage.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)


for _command in (
    listing.list_,
    listing.fetch,
    run.run,
    inspect.inspect,
    leaderboard.leaderboard,
    authoring.new_plugin,
    authoring.check_plugin,
    gate.baseline,
    gate.check,
    explain.explain,
    cache.cache,
):
    main.add_command(_command)
