"""What each verb can be asked. `options.py` says how the front ends offer these fields."""

import inspect
import textwrap
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    InstanceOf,
    SkipValidation,
    ValidationInfo,
    field_validator,
)

from mincontext_core.artifacts.exporter import FROM_SOURCE, Destination
from mincontext_core.artifacts.package import Package
from mincontext_core.artifacts.record import Reduction
from mincontext_core.base import plugins
from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Api, Json
from mincontext_core.patches import Patch
from mincontext_core.search.comparisons import MAX_RATE
from mincontext_core.search.settings import SearchSettings
from mincontext_core.trace.last_message import LastMessage
from mincontext_core.trace.loading import Ref, Tools
from mincontext_core.trace.query import parse_time
from mincontext_core.trace.supplying import read_tools
from mincontext_core.usecases.options import LOCAL, NO_FORM, Option, UseCaseRequest


def _as_test(given: Any) -> object:
    """A function runs from its source, so that what the package holds is what was tested."""
    if not callable(given):
        return None if given == () else given
    try:
        source = textwrap.dedent(inspect.getsource(given))
    except (OSError, TypeError):
        source = ""
    if not source.startswith("def "):
        raise InputError(
            "A predicate function goes into the package as source, so it must be a plain "
            "`def` in a file or notebook, with its imports inside it."
        )
    return {"script": {"file": "function", "function": given.__name__, "source": source}}


_TEST = BeforeValidator(_as_test)
_ONE_OR_MANY = BeforeValidator(lambda given: [given] if isinstance(given, str | Path) else given)
_READ_ONCE = BeforeValidator(read_tools)
"""Every step of a run gets the tools, and a pipe can be read only once."""
_AGE_OR_DATE = BeforeValidator(lambda given: parse_time(given) if isinstance(given, str) else given)
_INTERNAL = Option(only=())
_PACKAGE = Option("PACKAGE", "package", positional=True)


class _WithParams(UseCaseRequest):
    params: Annotated[
        Json | None, Option("NAME=VALUE", "params", flag="param", label="Parameters")
    ] = None
    """Request parameters to set, such as max_tokens=500. The value null removes one."""


class _WithCode(UseCaseRequest):
    allow_script: Annotated[bool, Option(only=LOCAL, is_rare=True)] = False
    """Let a predicate from a file or package run code."""


class _WithDataset(UseCaseRequest):
    dataset: Annotated[str, Option("NAME", only=NO_FORM)] = Destination.dataset
    """The dataset to export to. It is created if need be."""


class _Repairing(_WithParams):
    """What a tracer lost, or left in doubt."""

    project: Annotated[str | None, Option("NAME", only=NO_FORM)] = None
    """The project on the platform in which to look."""
    tools: Annotated[Tools, SkipValidation, _READ_ONCE, Option("FILE", "tools", is_rare=True)] = (
        None
    )
    """A JSON array of tool definitions, where the tracer lost them."""
    last_message: Annotated[LastMessage | None, Option(label="Closing message", is_rare=True)] = (
        None
    )
    """What a closing assistant message is: the bad reply, or a prefill that the model goes on
    from. Default: reply, or prefill for Claude."""
    allow_incomplete: Annotated[bool, Option(is_rare=True)] = False
    """Replay a call even if the provider counted far more tokens than were recorded."""


class _Pinning(UseCaseRequest):
    keep: Annotated[tuple[str, ...], _ONE_OR_MANY, Option("WHAT", label="Never cut")] = ()
    """What must not be removed: some text, a kind, a name, or an id from `show`."""
    free: Annotated[
        tuple[str, ...], _ONE_OR_MANY, Option("WHAT", label="May be cut", is_rare=True)
    ] = ()
    """What may be removed although it is pinned. The word question unpins the question."""


class _Searching(UseCaseRequest):
    predicate: Annotated[
        Any, _TEST, Option("NAME:ARGUMENT", "predicate", short="-p", label="What is wrong")
    ] = None
    """The failure, such as contains:TEXT or tool_called:NAME. Default: the recorded tool call, or
    in a triage each trace's own feedback."""
    good: Annotated[Any, _TEST, Option("NAME:ARGUMENT", "predicate", label="A good reply")] = None
    """What a good reply has, such as contains:60 days. Alone, its absence is the failure."""
    min_rate: Annotated[
        float | None, Field(gt=0, lt=1), Option("RATE", label="Lowest failure rate", is_rare=True)
    ] = None
    """How often the reproducer has to fail, between 0 and 1. Default: as the original does."""
    settings: Annotated[InstanceOf[SearchSettings], Option(only=("python",))] = Field(
        default_factory=SearchSettings, validate_default=True
    )
    """How the search is tuned."""

    @field_validator("settings")
    @classmethod
    def _with_min_rate(cls, settings: SearchSettings, info: ValidationInfo) -> SearchSettings:
        rate = info.data.get("min_rate")
        return settings.model_copy(update={"min_rate": rate}) if rate else settings


class _OnAPackage(_WithParams, _WithCode):
    results: Annotated[Path | None, Option("DIR", only=LOCAL, is_rare=True)] = None
    """The results of the run that made the package. Default: results."""


class LoadRequest(_Repairing):
    trace: Annotated[Ref, SkipValidation, Option("TRACE", "trace", positional=True)]
    """A link from LangSmith, Langfuse or Phoenix, SOURCE:ID, or a file."""
    source: Annotated[str | None, _INTERNAL] = None
    step: Annotated[int | None, Field(ge=1), Option()] = None
    """A model call by its number in the run, counted from 1."""
    call: Annotated[str | None, Option("ID", only=NO_FORM, is_rare=True)] = None
    """A model call, a span or a run, by its id."""


class _Comparing(UseCaseRequest):
    against: Annotated[
        Ref | None, SkipValidation, Option("GOOD", "good", label="A call that worked")
    ] = None
    """A call that worked, to compare with. The word previous takes the latest call of an earlier
    version of the prompt."""


class ShowRequest(LoadRequest, _Comparing, _Pinning):
    api: Annotated[Api | None, Option(only=LOCAL)] = None
    """Convert the request to this API."""
    patch: Annotated[Path | None, Option("FILE", only=LOCAL)] = None
    """Apply this patch first."""


class ReduceRequest(LoadRequest, _Comparing, _Pinning, _WithCode, _Searching):
    """A predicate may run code, so a front end parses a stranger's itself, with that refused."""

    complaint: Annotated[
        str | None, Field(max_length=10_000, pattern=r"\S"), Option("TEXT", label="What is wrong")
    ] = None
    """What is wrong, in plain words. A model drafts the predicates."""
    predicate_file: Annotated[Path | None, Option("FILE", only=LOCAL, is_rare=True)] = None
    """The failure, in JSON or YAML."""
    one_sided: Annotated[bool, Option(only=LOCAL, is_rare=True)] = False
    """Shrink for the failure alone, which may cut what makes the reply wrong."""
    turns: Annotated[int, Field(ge=1), Option(only=NO_FORM, is_rare=True)] = 1
    """Replay up to this many turns, answering tool calls from the recorded results."""
    call_was_chosen: Annotated[bool, _INTERNAL] = False
    """The trace is a call that the user picked earlier, so the turns start at it."""
    out: Annotated[Path | None, Option("DIR", suggested="reproducer")] = None
    """The folder for the package."""
    results: Annotated[
        Path | None, Option("DIR", only=LOCAL, suggested="results", is_rare=True)
    ] = None
    """The folder for the private record of the run."""
    source_dir: Annotated[Path | None, Option("DIR", only=NO_FORM, flag="source")] = None
    """Your application's files, in which the cause is looked up. Default: this git work tree."""
    record: Annotated[Path | None, Option("FILE", only=LOCAL, is_rare=True)] = None
    """Save the replies in this cassette."""
    allow_secrets: Annotated[bool, Option(only=LOCAL, is_rare=True)] = False
    """Leave credentials in the package. Default: they are masked."""
    export: Annotated[str | None, Option("[TARGET]", only=("cli",), bare=FROM_SOURCE)] = None
    """Export the result, by default to the platform that the trace came from."""


class ExplainRequest(_OnAPackage):
    package: Annotated[Package | Path, _PACKAGE]
    """A folder gets the answer written into it."""
    all_causes: bool = False
    """If the failure persists, find the other causes. Each gets a package beside this one."""


class _WithMaxRate(UseCaseRequest):
    max_rate: Annotated[float, Field(ge=0, le=0.5), Option("RATE", only=LOCAL)] = MAX_RATE
    """A failure is gone if it is shown to be rarer than this. With 0, no sample may fail."""


class FixRequest(_WithMaxRate, _OnAPackage):
    """A Reduction as the package needs no results, and none are written."""

    package: Annotated[Package | Path | Reduction, _PACKAGE]
    """The folder that reduce wrote. The fix is added to it."""
    output: Annotated[Path | None, Option("FILE", only=LOCAL, short="-o")] = None
    """Write the patch here too."""
    good: Annotated[Any, _TEST, Option("NAME:ARGUMENT", "predicate", label="A good reply")] = None
    """What a good reply has, such as contains:60 days. It confirms an unconfirmed fix for free."""
    source: Annotated[Path | None, Option("DIR", only=NO_FORM)] = None
    """Your application's files, in which the text is looked up. Default: this git work tree."""
    diff: Annotated[Path | None, Option("FILE", only=NO_FORM)] = None
    """Write the fix as a diff of those files, for git apply."""
    patch: Annotated[Patch | Json | str | Path | None, SkipValidation, Option("FILE", "patch")] = (
        None
    )
    """Test this patch of your own, and no other."""
    protect: Annotated[tuple[Ref, ...], SkipValidation, _ONE_OR_MANY, Option("TRACE", "trace")] = ()
    """Traces that work today, and that a fix must not spoil."""
    fix_model: Annotated[str | None, Option("NAME", only=LOCAL)] = None
    """The model that proposes rewrites and rules. Default: the one under test, and only if no
    simpler change passes."""
    export: Annotated[str | None, Option("[TARGET]", only=("cli",), bare=FROM_SOURCE)] = None
    """Export the package with its fix, by default to the platform that the trace came from."""


class VerifyRequest(_WithMaxRate, _WithParams, _WithCode):
    package: Annotated[Package | Path | list[Package | Path] | None, _PACKAGE] = None
    """The folder that reduce wrote."""
    platform: Annotated[str | None, Option("PLATFORM", only=LOCAL, flag="from")] = None
    """Run a dataset on this platform."""
    dataset: Annotated[str | None, Option("NAME", only=LOCAL)] = None
    """That dataset. Default: mincontext."""
    expect: Literal["fails", "fixed"] = "fails"
    """The verdict that counts as a pass."""
    patch: Annotated[Patch | Json | str | Path | None, SkipValidation, Option("FILE", "patch")] = (
        None
    )
    """Try this patch."""
    request: Annotated[Ref | None, SkipValidation, Option("FILE", "path")] = None
    """Run the full request, or the trace, in this file instead."""
    app: Annotated[
        str | Callable[..., Any] | None, SkipValidation, Option("MODULE:FUNCTION", only=LOCAL)
    ] = None
    """Run the request that this function of yours builds from the question, and its history."""
    system: Annotated[str | Path | None, Option("FILE", "text")] = None
    """Try this text as the system prompt."""
    tools: Annotated[Tools, SkipValidation, _READ_ONCE, Option("FILE", "tools")] = None
    """Try these tool definitions."""
    trials: Annotated[int | None, Field(ge=1, le=10_000)] = None
    """Samples of each package. Default: as many as the verdict needs."""


class TriageRequest(_Repairing, _WithDataset, _Searching):
    refs: Annotated[
        tuple[str | Path, ...],
        Field(min_length=1),
        _ONE_OR_MANY,
        Option("REF... | PLATFORM", "ref", positional=True),
    ]
    """Files, folders and links, or the name of one platform to search."""
    out: Annotated[Path, Option("DIR", suggested="triage")] = Path("triage")
    """Where to write. A run on the same folder pays only for new traces."""
    feedback: Annotated[str | None, Option("NAME=VALUE")] = None
    """On a platform: traces with this feedback, such as thumbs=down or correctness<0.5."""
    since: Annotated[datetime | None, _AGE_OR_DATE, Option("TIME")] = None
    """On a platform: traces from this time on, such as 7d, 12h or 2026-12-01."""
    until: Annotated[datetime | None, _AGE_OR_DATE, Option("TIME", is_rare=True)] = None
    """On a platform: traces up to this time."""
    tag: Annotated[str | None, Option("TAG", is_rare=True)] = None
    """On a platform: traces with this tag."""
    has_error: Annotated[bool, Option(flag="error", is_rare=True)] = False
    """On a platform: traces that ended in an error."""
    limit: Annotated[int | None, Field(ge=1)] = None
    """At most this many traces."""
    fix: bool = False
    """Find a fix for each cause, and try it on other traces."""
    protect: Annotated[
        tuple[str | Path, ...], _ONE_OR_MANY, Option("TRACE", "ref", is_rare=True)
    ] = ()
    """Traces that work today, and that a fix must not spoil."""
    good_feedback: Annotated[str | None, Option("NAME=VALUE", is_rare=True)] = None
    """On a platform: protect traces with this feedback. Default: the opposite of `feedback`."""
    export: Annotated[str | None, Option("[TARGET]", only=LOCAL, bare=FROM_SOURCE)] = None
    """Make one item for each cause and annotate its traces, by default on their platform."""

    @property
    def platform(self) -> str | None:
        """The one to search."""
        first, *others = map(str, self.refs)
        is_named = not others and first in plugins.names("importers") and not Path(first).exists()
        return first if is_named else None


class ExportRequest(_WithCode, _WithDataset):
    target: Annotated[str, Option("TARGET", positional=True)]
    """A platform (langsmith, langfuse or phoenix), or a kind of file (pytest, promptfoo or jsonl),
    or another installed exporter."""
    package: Annotated[Package | Path, _PACKAGE]
    """The folder that reduce wrote."""
    output: Annotated[Path | None, Option("FILE", short="-o")] = None
    """The file, for a target that writes one."""
    redact: bool = False
    """Replace credentials, and check against the model that the failure still shows."""
    allow_secrets: Annotated[bool, Option(only=LOCAL)] = False
    """Export credentials as they are."""
    report_url: Annotated[str | None, _INTERNAL] = None

    @property
    def destination(self) -> Destination:
        return Destination(self.dataset, self.output, self.report_url)


class PullRequest(UseCaseRequest):
    platform: Annotated[str, Option("PLATFORM", positional=True)]
    item: Annotated[str, Option("ITEM", positional=True)]
    dataset: Annotated[str | None, Option("NAME")] = None
    """The item's dataset, for a bare id on Phoenix."""
    out: Annotated[Path | None, Option("DIR", suggested="reproducer")] = None
    """The folder to write the package to."""
