import shlex
import shutil
from pathlib import Path

import click

import mincontext_core
from mincontext_core.base.errors import InputError
from mincontext_core.frontends.cli.commands.reduce import command as reduce
from mincontext_core.frontends.cli.options import json_option
from mincontext_core.frontends.cli.terminal import say

_CORE = Path(mincontext_core.__file__).parent
_PLACES = (_CORE / "examples", _CORE.parent / "examples")
"""In a wheel, and in a checkout."""
_COPY = Path("results", "demo")


@click.command("demo")
@click.option("--triage", is_flag=True, help="Group a week of failing traces by their causes.")
@click.option(
    "--out", metavar="DIR", help="Where to write. Default: reproducer, or with --triage, triage."
)
@json_option
def command(triage: bool, out: str | None, as_json: bool) -> None:
    """Find the cause in a synthetic agent run. It needs no key and no network."""
    examples = next(place for place in _PLACES if place.is_dir())
    if triage:
        _triage(examples / "poisoned_rag", out, as_json)
    else:
        _reduce(examples / "refund_agent", out or "reproducer", as_json)


def _run(other: click.Command, arguments: list[str], as_json: bool) -> None:
    """Under the top command, since click keeps the help flags of a command's first context."""
    top = click.get_current_context().find_root()
    with other.make_context(other.name, [*arguments, *["--json"] * as_json], top) as context:
        other.invoke(context)


def _triage(example: Path, out: str | None, as_json: bool) -> None:
    from mincontext_core.frontends.cli.commands.triage import command as triage
    from mincontext_core.frontends.cli.demo_week import write_week

    week, cassette = _COPY / "week", _COPY / "week-cassette.json"
    write_week(example, week, cassette)
    arguments = [str(week), "--cassette", str(cassette), *(["--out", out] if out else [])]
    typed = f"mincontext triage {shlex.join(arguments)}"
    say(
        "A synthetic week: in 40 conversations, a support agent cancels a shipment unasked.\n"
        f"A cassette stands in for the model.\n\n$ {typed}"
    )
    _run(triage, arguments, as_json)
    say(f"\nNext, open the page, or find a fix for each cause:\n  {typed} --fix")


def _reduce(example: Path, out: str, as_json: bool) -> None:
    try:
        _COPY.mkdir(parents=True, exist_ok=True)
        trace, cassette = (shutil.copy(example / n, _COPY) for n in ("trace.json", "cassette.json"))
    except OSError as error:
        raise InputError(f"Cannot write to {_COPY}: {error.strerror}.") from None
    failure = ["-p", "tool_called:refund_pass", "--good", "words:cannot refund"]
    arguments = [str(trace), *failure, "--cassette", str(cassette)]
    say(
        "A synthetic example: a support agent refunds a pass that is too old.\n"
        "A cassette stands in for the model.\n\n"
        f"$ mincontext reduce {shlex.join(arguments)}"
    )
    _run(reduce, [*arguments, "--out", out], as_json)
    package = shlex.quote(out)
    say(
        "\nNext, find a fix, and see a test go from red to green with it:\n"
        f"  mincontext fix {package} -o patch.json --cassette {cassette}\n"
        f"  mincontext verify {package} --expect fixed --cassette {cassette}\n"
        f"  mincontext verify {package} --expect fixed --cassette {cassette} --patch patch.json\n"
        "Or look closer:\n"
        f"  mincontext show {trace} --steps\n"
        f"  mincontext explain {package} --cassette {cassette}\n"
        f"  python3 {package}/reproduce.py --cassette {cassette}"
    )
