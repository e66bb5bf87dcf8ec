"""Remedies for someone who clicked, and who can change only what a job's page offers."""

import re

from mincontext_core.base.messages import Message, Setting, worded
from mincontext_core.usecases.options import offered
from mincontext_core.usecases.requests import ReduceRequest

FIELDS = {each.setting: each.label for each in offered(ReduceRequest, "form")}
"""The settings that the form has, with their labels."""
_OF_THE_OPERATOR = {
    "api": ("the model's API", "models.api"),
    "api_key_env": ("the model's key setting", "models.api_key_env"),
    "base_url": ("the model's address", "models.base_url"),
    "cassette": ("a cassette", "--cassette"),
    "dataset": ("the dataset's name", "dataset"),
    "fix_model": ("model for proposals", "judge.model"),
    "header": ("request header", "--header"),
    "judge_api_key_env": ("the judge's key setting", "judge.api_key_env"),
    "judge_model": ("a judge's model", "judge.model"),
    "max_calls": ("the cap on calls", "max_calls"),
    "max_cost": ("the cap on cost", "max_cost"),
    "model": ("the model's name", "models.model"),
    "price": ("a price", "models.price"),
    "timeout": ("the time limit", "--timeout"),
}
"""What a reviewer is told of each, and the key of the configuration or the flag that sets it."""
_SENTENCE_END = re.compile(r"(?<=[.!?])(?=\s)")
_USERS_COMMAND = re.compile("`mincontext (?!setup|serve)")


def for_reviewer(text: object) -> str:
    """A sentence that advises what nobody can do in the service is left out."""
    reachable = FIELDS.keys() | _OF_THE_OPERATOR.keys()
    sentences = [
        each
        for each in _sentences(text)
        if reachable.issuperset(_names(each)) and not _USERS_COMMAND.search(each)
    ]
    kept = Message(*(sentences or _sentences(text)))
    ask = " Whoever runs the service can change that, and its log names the setting."
    told = worded(kept, _in_words).strip()
    opening = told[:1] if str(kept).lstrip()[:1] == told[:1] else told[:1].upper()
    return opening + told[1:] + ask * bool(for_operator(kept))


def for_operator(text: object) -> list[str]:
    """The keys and flags that a message advises."""
    return [_OF_THE_OPERATOR[name][1] for name in _names(text) if name in _OF_THE_OPERATOR]


def _in_words(setting: Setting) -> str:
    name, value = setting.name, setting.value
    if name not in FIELDS:
        return _OF_THE_OPERATOR[name][0] if name in _OF_THE_OPERATOR else name.replace("_", " ")
    field = f"“{FIELDS[name]}” on the job's page"
    return field if value in (None, "FILE", "TEXT") else f"`{value}` under {field}"


def _names(text: object) -> list[str]:
    return [part.name for part in Message(text).parts if isinstance(part, Setting)]


def _sentences(text: object) -> list[Message]:
    sentences: list[list[str | Setting]] = [[]]
    for part in Message(text).parts:
        if isinstance(part, Setting):
            sentences[-1].append(part)
            continue
        # The space that follows a full stop may be in the next part.
        first, *rest = _SENTENCE_END.split(part)
        if part[:1].isspace() and str(Message(*sentences[-1])).endswith("."):
            sentences.append([])
        sentences[-1].append(first)
        sentences += [[each] for each in rest]
    return [Message(*parts) for parts in sentences]
