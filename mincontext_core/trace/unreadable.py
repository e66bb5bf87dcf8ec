"""What a file is, where it is no trace, and what to do about it."""

import re
from itertools import islice
from pathlib import Path

from mincontext_core.base import files, plugins
from mincontext_core.base.jsonstream import json_values

_INSPECT = (
    "is a log of an Inspect evaluation. Run `inspect log dump` on it, save the `call.request` of "
    "the failing sample's model event, and pass that file."
)
_FORMS = {
    r"\Z": "is empty.",
    r'\[\s*\]$|\{\s*"(data|runs|items|observations)":\s*\[\s*\]': (
        "is an empty list of records. Check the id and the filters of its query."
    ),
    r'\{\s*"log":\s*\{': (
        "is a HAR file with no request to a model. A browser sees only its own requests, so if a "
        "server calls the model, log the request there."
    ),
    r'\{\s*"id":[^\n]*"custom_id":|\{\s*"custom_id":[^\n]*"result":': (
        "holds the results of a batch, without the requests. Pass the batch's input file."
    ),
    r'(?s)\{.*"(evalId|gradingResult|promptIdx)":': (
        "holds the results of a promptfoo evaluation, without the tools and parameters that were "
        "sent. Save the failing test's `prompt.raw` as a list of messages, and pass that file, or "
        "trace the provider's client."
    ),
    r'(?s)\{.*"eval":\s*\{.*"(task|task_id|eval_id)":': _INSPECT,
    r'(?s)\{.*"(parentUuid|leafUuid)":': (
        "is a Claude Code transcript, which has neither the system prompt nor the tools. Set "
        "OTEL_LOG_RAW_API_BODIES=file:DIR, with telemetry on, and pass a request's file from there."
    ),
    r"(\$ )?curl(\.exe)?\s": (
        "is a curl command. Save only its body, the JSON after -d or --data, without the shell's "
        "quotes, and pass that file."
    ),
    r"(?s)# .*\n## ": (
        "is Markdown, such as a thread from LangSmith, which does not hold the request. Import the "
        "call by its id or link."
    ),
    r"//|/\*|#|```": "starts with a comment or a Markdown fence. Leave only the JSON in it.",
    r"(\w+ ?= ?)?[\[(\s]*(\{\s*'|[A-Z]\w*\(\w+=)": f"is {files.PYTHON_REPR}",
    r'"?[\w.]+( \w+)?"?([,;\t]"?[\w.]+( \w+)?"?){3,}\s*(\n|\Z)': (
        "looks like a table, but has no rows under the column names of a known export. Keep the "
        "header as it was exported."
    ),
}
_PLAIN_TEXT = (
    "is plain text, which does not show who said what. Write it as JSON, such as "
    '[{"role": "system", "content": "..."}, {"role": "user", "content": "..."}].'
)


def why_unreadable(path: Path) -> str:
    found = "holds no file that is"
    if path.suffix == ".eval" and not path.is_dir():
        return f"{path} {_INSPECT}"
    if not path.is_dir():
        text = files.head_text(path).strip()
        if form := next((form for start, form in _FORMS.items() if re.match(start, text)), None):
            return f"{path} {form}"
        if files.starts_as_json(path) and not list(islice(json_values(path), 1)):
            files.read_json(path)  # Raises, with the place of the syntax error.
        if re.match(r"\w[^{]*\Z", text) and not files.is_binary(path):
            return f"{path} {_PLAIN_TEXT}"
        found = "is a web page, not" if text.startswith("<") else "is not"
    return (
        f"{path} {found} a trace, a request body, an array of messages or an export from one of: "
        f"{', '.join(plugins.names('importers'))}."
    )
