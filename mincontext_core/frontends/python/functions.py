"""The public functions. Each makes the request of a use case, and returns its result."""

import inspect
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from mincontext_core.artifacts.exporter import Destination, Exported
from mincontext_core.artifacts.fixing import Fixing
from mincontext_core.artifacts.package import Package
from mincontext_core.artifacts.result import Explanation
from mincontext_core.artifacts.sharing import shareable
from mincontext_core.artifacts.triage import Triage
from mincontext_core.base.errors import InputError
from mincontext_core.base.messages import Message, worded
from mincontext_core.base.records import Json
from mincontext_core.frontends.python.wording import Logger, as_argument, python_errors
from mincontext_core.patches import Patch
from mincontext_core.sampling.connection import Connection
from mincontext_core.sampling.session import Session
from mincontext_core.search.settings import SearchSettings
from mincontext_core.trace.last_message import LastMessage
from mincontext_core.trace.loading import Ref, Tools
from mincontext_core.trace.trace import Trace
from mincontext_core.usecases import explain as explaining
from mincontext_core.usecases import export as exporting
from mincontext_core.usecases import fix as fixing
from mincontext_core.usecases import load as loading
from mincontext_core.usecases import pull as pulling
from mincontext_core.usecases import quote as quoting
from mincontext_core.usecases import reduce as reducing
from mincontext_core.usecases import triage as triaging
from mincontext_core.usecases import verify as verifying
from mincontext_core.usecases.verification.verdicts import Expectation, Verification

_Failure = str | Json | list[Any] | Callable[[Any], bool] | None


@python_errors()
def load(
    ref: Ref,
    *,
    step: int | None = None,
    call: str | None = None,
    project: str | None = None,
    tools: Tools = None,
    params: Json | None = None,
    last_message: LastMessage | None = None,
) -> Trace:
    """One model call from a file, a link, `SOURCE:ID`, a request body or a list of messages.

    `step` picks a call of the run by its number, and `call` by its span. The default is the last.
    `tools` and `params` supply what the tracer did not record.
    """
    request = loading.LoadRequest(
        trace=ref,
        step=step,
        call=call,
        project=project,
        tools=tools,
        params=params,
        last_message=last_message,
    )
    return loading.load(request, Logger())


@python_errors()
def reduce(
    trace: Ref,
    predicate: _Failure = None,
    *,
    good: _Failure = None,
    complaint: str | None = None,
    one_sided: bool = False,
    connection: Connection | None = None,
    settings: SearchSettings | None = None,
    step: int | None = None,
    call: str | None = None,
    project: str | None = None,
    tools: Tools = None,
    params: Json | None = None,
    last_message: LastMessage | None = None,
    keep: Sequence[str] = (),
    free: Sequence[str] = (),
    turns: int = 1,
    out: str | Path | None = None,
    results: str | Path | None = None,
) -> Package:
    """Shrink a failing call, as `mincontext reduce` does, and return its package.

    The package is written only if `out` is given, and the record of the run, with its report,
    only if `results` is. A run that is stopped early still returns: look at `result.status`.
    Raises NotReproducedError if the full context does not fail.
    """
    request = reducing.ReduceRequest(**_fields(locals()))
    with Session(connection or Connection()) as session:
        return shareable(reducing.reduce(request, session, Logger()).package)


@python_errors()
def quote(
    trace: Ref, predicate: _Failure = None, *, connection: Connection | None = None, **options: Any
) -> quoting.Quote:
    """Estimate what `reduce` would cost with the same arguments. No model is called."""
    fields = _fields({"trace": trace, "predicate": predicate, **options})
    return quoting.quote(reducing.ReduceRequest(**fields), connection or Connection(), Logger())


@python_errors()
def triage(
    refs: str | Path | Sequence[str | Path],
    predicate: _Failure = None,
    *,
    good: _Failure = None,
    connection: Connection | None = None,
    out: str | Path = "triage",
    **options: Any,
) -> Triage:
    """Group many failing traces by their causes, as `mincontext triage` does.

    `refs` are files, folders and links, or a platform's name. `options` are `project`, `feedback`,
    `since`, `until`, `tag`, `has_error`, `limit`, `tools`, `params`, `settings`, `fix`, `protect`,
    `good_feedback`, `export` and `dataset`. A run that is stopped early still returns: look at
    `stopped_early`.
    """
    given = (refs,) if isinstance(refs, str | Path) else tuple(refs)
    request = triaging.TriageRequest(refs=given, predicate=predicate, good=good, out=out, **options)
    with Session(connection or Connection()) as session:
        return triaging.triage(request, session, Logger()).triage


@python_errors()
def explain(
    package: Package | str | Path,
    *,
    connection: Connection | None = None,
    results: str | Path | None = None,
    params: Json | None = None,
    all_causes: bool = False,
    allow_script: bool = False,
) -> Explanation:
    """Test whether removing the cause cures the original context, which `results` holds.

    The answer is added to the report, and to the package if that is given as a folder.
    """
    request = explaining.ExplainRequest(**_fields(locals()))
    with Session(connection or Connection()) as session:
        explained = explaining.explain(request, session, Logger())
    if explained.stopped_by:
        Logger().warn(Message("Stopped early. ", explained.explanation.stopped_early))
    return explained.explanation


@python_errors()
def fix(
    package: Package | str | Path,
    *,
    connection: Connection | None = None,
    results: str | Path | None = None,
    protect: Sequence[Ref] = (),
    patch: Patch | Json | str | Path | None = None,
    fix_model: str | None = None,
    params: Json | None = None,
    output: str | Path | None = None,
    allow_script: bool = False,
) -> Fixing:
    """Find a change that fixes the original, which `results` holds, or test your own `patch`.

    The outcome's `patch` is the one that held, or None. `protect` lists traces that work today.
    """
    fields = _fields(locals())
    fields["protect"] = (protect,) if isinstance(protect, str | Path) else tuple(protect)
    with Session(connection or Connection()) as session:
        return fixing.fix(fixing.FixRequest(**fields), session, Logger()).fixing


@python_errors()
def verify(
    package: Package | str | Path | Sequence[Package | str | Path] | None = None,
    *,
    platform: str | None = None,
    dataset: str | None = None,
    expect: Expectation = "fails",
    connection: Connection | None = None,
    trials: int | None = None,
    patch: Patch | Json | str | Path | None = None,
    request: Ref | None = None,
    app: Callable[[str], Any] | str | None = None,
    system: str | Path | None = None,
    tools: Tools = None,
    params: Json | None = None,
    allow_script: bool = False,
) -> Verification:
    """Run a package, or a `platform`'s `dataset`. The outcome is true only if `expect` holds.

    `system` is a system prompt to try, as text or a Path, and `tools` a list or file of tools.
    `request` is a full request to run instead, and `app` a function that builds one from the
    package's question.
    An endpoint that cannot be used gives the verdict `error`, and so a false outcome.
    """
    asked = verifying.VerifyRequest(**_fields(locals()))
    with Session(connection or Connection()) as session:
        outcome = verifying.verify(asked, session, Logger())
    if outcome.interrupted:
        raise KeyboardInterrupt
    for item in outcome.items:
        item.detail = item.detail and worded(item.detail, as_argument)
    return outcome


@python_errors()
def export(
    target: str,
    package: Package | str | Path,
    *,
    dataset: str = Destination.dataset,
    output: str | Path | None = None,
    redact: bool = False,
    allow_secrets: bool = False,
    connection: Connection | None = None,
    allow_script: bool = False,
) -> Exported:
    """Send a package to a platform's `dataset`, or write it to the file `output`.

    A credential in it raises InputError, unless `allow_secrets` or `redact` is set. `redact`
    checks against the model of `connection` that the failure still shows.
    """
    request = exporting.ExportRequest(**_fields(locals()))
    with Session(connection or Connection()) as session:
        return exporting.export(request, session)


@python_errors()
def pull(
    platform: str, item: str, *, dataset: str | None = None, out: str | Path | None = None
) -> Package:
    """The package of a dataset item, given by link or id. It is written only if `out` is given."""
    return pulling.pull(pulling.PullRequest(**_fields(locals())), Logger())


def _fields(arguments: dict[str, Any]) -> dict[str, Any]:
    """A function's arguments as the fields of its request, which have the same names."""
    fields = {k: v for k, v in arguments.items() if v is not None and k != "connection"}
    fields |= {k: [fields[k]] for k in ("keep", "free") if isinstance(fields.get(k), str)}
    if callable(fields.get("predicate")):
        fields["predicate"] = _as_script(fields["predicate"])
    return fields


def _as_script(function: Callable[[Any], bool]) -> Json:
    """A function runs from its source, so that what the package holds is what was tested."""
    try:
        source = textwrap.dedent(inspect.getsource(function))
    except (OSError, TypeError):
        source = ""
    if not source.startswith("def "):
        raise InputError(
            "A predicate function goes into the package as source, so it must be a plain "
            "`def` in a file or notebook, with its imports inside it."
        )
    return {"script": {"file": "function", "function": function.__name__, "source": source}}
