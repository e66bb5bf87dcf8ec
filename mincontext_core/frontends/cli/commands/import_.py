import re
import sys
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from mincontext_core.base import plugins
from mincontext_core.base.jsontext import decoded, digest, to_file_bytes
from mincontext_core.base.messages import Setting
from mincontext_core.base.records import Json
from mincontext_core.base.writing import OutputFile
from mincontext_core.frontends.cli.commands.reduce import reduce_and_tell
from mincontext_core.frontends.cli.commands.show import list_steps
from mincontext_core.frontends.cli.listener import Terminal
from mincontext_core.frontends.cli.model_options import model_options
from mincontext_core.frontends.cli.options import (
    dataset_option,
    dry_run_option,
    json_option,
    options_of,
)
from mincontext_core.frontends.cli.search_options import search_options
from mincontext_core.frontends.cli.terminal import say, show_json
from mincontext_core.trace.trace import Trace
from mincontext_core.usecases import load as loading
from mincontext_core.usecases.options import offered
from mincontext_core.usecases.requests import LoadRequest, ReduceRequest

_TRACE_OPTIONS = [each.name for each in offered(LoadRequest, "cli") if each.name != "trace"]
_OWN_OPTIONS = {"output", "list_calls", "then_reduce", "as_json", *_TRACE_OPTIONS}


class _ImportCommand(click.Command):
    """Takes every option of `reduce`, and leaves it to `reduce --help` to list them."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        own = (
            each
            for each in self.get_params(ctx)
            if each.name in _OWN_OPTIONS or not each.expose_value
        )
        with formatter.section("Options"):
            formatter.write_dl([record for each in own if (record := each.get_help_record(ctx))])


@click.command("import", cls=_ImportCommand)
@click.argument("source")
@click.argument("ref")
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Where to write the trace. Default: standard output, or in a terminal trace-<call>.json.",
)
@click.option("--list", "list_calls", is_flag=True, help="List the model calls, and import none.")
@click.option("--reduce", "then_reduce", is_flag=True, help="Go on to reduce; takes its options.")
@options_of(ReduceRequest, without=["trace"])
@dataset_option
@dry_run_option
@json_option
@search_options
@model_options
def command(
    source: str, ref: str, output: Path | None, list_calls: bool, then_reduce: bool, **options: Any
) -> None:
    """Rebuild the request of a model call from its trace.

    SOURCE is langsmith, langfuse, phoenix, otel or stepfork. REF is an id, a link from the
    platform's UI, a file, a folder, or - for standard input.
    """
    plugins.load("importers", source)
    _check_usage(options, list_calls=list_calls, then_reduce=then_reduce, output=output)
    picked = {name: options.pop(name) for name in _TRACE_OPTIONS}
    request, terminal = LoadRequest(trace=ref, source=source, **picked), Terminal()
    if list_calls:
        list_steps(request, options["as_json"], terminal)
    elif then_reduce and output is None:
        reduce_and_tell(terminal, **dict(request), **options)
    else:
        trace = loading.load(request, terminal)
        _write(trace, output, print_it=options["as_json"] and not then_reduce)
        if then_reduce:
            reduce_and_tell(
                terminal, trace=trace, call_was_chosen=bool(request.call or request.step), **options
            )


def _check_usage(
    options: dict[str, Any], list_calls: bool, then_reduce: bool, output: Path | None
) -> None:
    context = click.get_current_context()
    if list_calls and (then_reduce or output):
        raise click.UsageError("--list imports nothing, so it goes with neither -o nor --reduce.")
    for option in context.command.params:
        is_given = context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
        if is_given and option.name in options.keys() - _OWN_OPTIONS and not then_reduce:
            raise click.UsageError(f"{option.opts[-1]} is an option of reduce. Add --reduce.")


def _write(trace: Trace, output: Path | None, print_it: bool) -> None:
    if output is None and sys.stdout.isatty() and not print_it:
        call_id = (trace.source and trace.source.call_id) or "call"
        output = Path(f"trace-{re.sub(r'[^A-Za-z0-9-]', '_', call_id)[:64]}.json")
    document = _with_checksum(trace.as_json())
    if print_it or output in (None, Path("-")):
        show_json(document)
    if output is None or output == Path("-"):
        return
    what = "an unedited trace that import wrote"
    OutputFile(output, Setting("output"), what, _is_unedited).write(to_file_bytes(document))
    say(f"Wrote {output}. Look at it with `mincontext show`, or run `mincontext reduce`.")


def _with_checksum(document: Json) -> Json:
    fields = {name: value for name, value in document.items() if name != "checksum"}
    return fields | {"checksum": digest(fields)[:12]}


def _is_unedited(content: bytes) -> bool:
    old = decoded(content.decode(errors="replace"))
    return isinstance(old, dict) and old == _with_checksum(old)
