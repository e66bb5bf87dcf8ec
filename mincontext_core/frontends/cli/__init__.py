"""The command line. A command's module is imported only when it is run or listed."""

import importlib
import pkgutil
from typing import Any

import click

from mincontext_core import __version__
from mincontext_core.base.errors import MincontextError
from mincontext_core.frontends.cli import commands
from mincontext_core.frontends.cli.terminal import INTERRUPTED, say, signals_as_interrupts


def _command_modules() -> dict[str, str]:
    modules = pkgutil.iter_modules(commands.__path__)
    return {module.name.rstrip("_"): f"{commands.__name__}.{module.name}" for module in modules}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_command_modules())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = _command_modules().get(cmd_name)
        return importlib.import_module(module).command if module else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from mincontext_core.frontends.cli.help import COMMANDS

        for title, names in COMMANDS.items():
            listed = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(title):
                formatter.write_dl([(f"{c.name:8}", c.get_short_help_str(200)) for c in listed])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with signals_as_interrupts():
                return super().invoke(ctx)
        except MincontextError as error:
            if package := getattr(error, "package", None):
                from mincontext_core.frontends.cli.summary import unsaved

                say(unsaved(package))
            say(f"Error: {error}" if error.exit_code != 1 else str(error))
            ctx.exit(error.exit_code)
        except KeyboardInterrupt:
            say("Interrupted.")
            ctx.exit(INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="mincontext")
def main() -> None:
    """Shrink a failing LLM call to the smallest context that still fails.

    New here? Run `mincontext demo`.
    """
