"""The core's advice names flags of the command line, which someone who clicked cannot pass."""

import re

from mincontext_core.search.settings import SearchSettings

_CONFIGURED = {
    f"--{name.replace('_', '-')}": table + name
    for table, names in {
        "": ("max_calls", "max_cost", "dataset"),
        "search.": SearchSettings.model_fields,
        "models.": ("base_url", "model", "api", "api_key_env", "price"),
    }.items()
    for name in names
} | {"--judge-api-key-env": "judge.api_key_env"}
_OF_SERVE = ("--cassette", "--header", "--timeout")
_NOT_OFFERED = ("--allow-secrets", "--call", "--free", "--keep", "--param", "--redact", "--tools")


def _flags_in(text: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text)))


def notes_on_flags(text: str) -> list[str]:
    """What stands for each flag here. The text is left as it is, since it may quote a model."""
    flags, notes = _flags_in(text), []
    if "--predicate" in flags:
        notes.append("In place of --predicate, write the predicate in a comment or in the request.")
    if keys := [f"{flag} is `{_CONFIGURED[flag]}`" for flag in flags if flag in _CONFIGURED]:
        notes.append(f"In the service's configuration, {', '.join(keys)}.")
    if named := [flag for flag in flags if flag in _OF_SERVE]:
        notes.append(f"Whoever runs the service passes {', '.join(named)} to `mincontext serve`.")
    if named := [flag for flag in flags if flag in _NOT_OFFERED]:
        notes.append(f"The service has no {', '.join(named)}: use mincontext's command line.")
    return notes
