"""The list of a run's steps, for `show --steps` and `import --list`."""

from mincontext_core.base.display import one_line
from mincontext_core.base.records import Json
from mincontext_core.frontends.cli.terminal import say, show, show_json, table
from mincontext_core.usecases.interface import Listener
from mincontext_core.usecases.load import Runs
from mincontext_core.usecases.requests import LoadRequest

_FIELDS = ("id", "trace_id", "name", "model", "start_time", "has_content")
_COLUMNS = {
    "run": "RUN",
    "step": "STEP",
    "id": "CALL",
    "start_time": "STARTED (UTC)",
    "model": "MODEL",
    "name": "NAME",
}


def list_steps(request: LoadRequest, as_json: bool, listener: Listener) -> None:
    runs = Runs(request)
    last_run, last = runs.last()
    for note in last_run.notes:
        listener.warn(note)
    steps: list[Json] = []
    for run in runs:
        for number, call in enumerate(run.calls, 1):
            reply = run.reply(number)
            about = {name: getattr(call, name) for name in _FIELDS}
            said = one_line(reply.summary(), 80) if reply else None
            steps.append({"run": run.id, "step": number, **about, "reply": said})
    taken = steps[len(steps) - len(last_run) + last - 1]
    if as_json:
        show_json({"calls": steps, "selected": taken["id"]})
        return
    columns = [name for name in _COLUMNS if name != "run" or len(runs) > 1]
    if not taken["name"]:
        columns = [name for name in columns if name in ("run", "step")]
    rows = [("", *(_COLUMNS[name] for name in columns), "RECORDED REPLY")]
    for step in steps:
        cells = {**step, "start_time": (step["start_time"] or "")[:19].replace("T", " ")}
        shown = (step["reply"] or "-") if step["has_content"] else "no prompt recorded"
        mark = "*" if step is taken else ""
        rows.append((mark, *(one_line(str(cells[name] or "-"), 40) for name in columns), shown))
    show(table(rows))
    say("* is the step that `show` takes. `reduce` takes the first whose reply shows the failure.")
    say("Pick one with --step" + (", and its run with --call." if len(runs) > 1 else "."))
