"""A job's trace in the database, and the little of it that the pages show."""

import json
from contextlib import suppress

from mincontext_core.base.display import one_line
from mincontext_core.base.errors import InputError
from mincontext_core.base.jsontext import to_bytes
from mincontext_core.experiments.subject import Subject
from mincontext_core.frontends.service.wording import for_reviewer
from mincontext_core.trace.last_message import GUESSES
from mincontext_core.trace.loss import loss_warnings
from mincontext_core.trace.trace import Trace


def stored(trace: Trace) -> bytes:
    """JSON keeps only the wording of a warning, so those that `restored` cannot make get ours."""
    known = _known_warnings(trace)
    warnings = [text if text in known else for_reviewer(text) for text in trace.warnings]
    return to_bytes(trace.model_copy(update={"warnings": warnings}).as_json())


def restored(content: bytes | None) -> Trace:
    trace = Trace.parse(json.loads(content or "0"), "The trace")
    known = _known_warnings(trace)
    return trace.model_copy(update={"warnings": [known.get(w, w) for w in trace.warnings]})


def _known_warnings(trace: Trace) -> dict[str, str]:
    """Those that a field of the form answers, by their wording."""
    return {str(message): message for message in (*loss_warnings(trace.unrecorded), *GUESSES)}


def question_of(trace: Trace) -> str:
    with suppress(InputError):  # The job will say what is wrong with the request.
        return one_line(Subject(trace).question, 300)
    return ""


def reply_of(trace: Trace) -> str | None:
    return one_line(trace.reply.summary(), 2000) if trace.reply else None
