"""The commands, in the order that `--help` lists them."""

from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from npusim import __version__

_COMMANDS = (
    "examples",
    "run",
    "check",
    "inspect",
    "boards",
    "platforms",
    "sweep",
    "eval",
    "verify",
    "export",
    "crosscheck",
    "calibrate",
    "boot",
    "fvp-launchers",
)
# These show the firmware's text, or a progress bar of their own.
_WITH_LIVE_OUTPUT = "boards", "boot", "eval", "sweep"


def app_for(arguments: Sequence[str]) -> typer.Typer:
    """Load only the command that the arguments start with, or else all of them."""
    app = typer.Typer(
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback(invoke_without_command=True)(_main)
    for name in [name for name in arguments[:1] if name in _COMMANDS] or _COMMANDS:
        command = import_module(f"npusim.cli.{name.replace('-', '_')}").command
        app.command(name, short_help=command.__doc__)(command)  # else the list cuts it short
    return app


def _main(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Simulate a Cortex-M host and an Arm Ethos-U NPU: outputs, cycles and the firmware's log.

    \b
    To start:
      npusim examples demo
      npusim run demo/keywords.tflite
    """
    if version or context.invoked_subcommand is None:
        typer.echo(f"npusim {__version__}" if version else context.get_help())
        raise typer.Exit
    if context.invoked_subcommand not in _WITH_LIVE_OUTPUT:
        from npusim.report.progress import bar_for_long_work

        context.with_resource(bar_for_long_work())
