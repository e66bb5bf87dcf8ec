"""Remedies for someone who clicked, and who can change only what a job's page offers."""

from mincontext_core.base.messages import Message, Remedy, Setting, worded
from mincontext_core.frontends.service.logs import log
from mincontext_core.usecases.options import offered
from mincontext_core.usecases.requests import ReduceRequest

FIELDS = {each.setting: each.label for each in offered(ReduceRequest, "form")}
"""The settings that the form has, with their labels."""
_OF_THE_OPERATOR = {
    "allow_hosted_tools": ("consent to hosted tools", "--allow-hosted-tools"),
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


def for_reviewer(text: object) -> str:
    """A remedy that nobody can follow in the service is left out, unless it is all there is."""
    reachable, whole = FIELDS.keys() | _OF_THE_OPERATOR.keys(), Message(text)
    clauses = (
        each
        for each in whole.clauses
        if not isinstance(each, Remedy) or reachable.issuperset(_names(each))
    )
    kept = Message(*clauses) or whole
    ask = " Whoever runs the service can change that."
    told = worded(kept, _in_words).strip()
    opening = told[:1] if str(kept).lstrip()[:1] == told[:1] else told[:1].upper()
    return opening + told[1:] + (ask if for_operator(kept) else "")


def noted(job_id: str, text: object) -> str:
    """For the reviewer. The log gets the names of the settings that only the operator has."""
    if settings := for_operator(text):
        log.warning("Job %s advises to check: %s.", job_id, ", ".join(settings))
    return for_reviewer(text)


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
