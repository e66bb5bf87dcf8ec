"""A promptfoo tests file.

promptfoo runs most strings of a test as Nunjucks templates, opens those that start with file://,
and follows every $ref. So no text of a trace goes in where it could do any of that.
"""

import json
import math
import re
from typing import Any

import yaml

from mincontext_core.artifacts.package import Package
from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Json
from mincontext_core.predicates import PredicateFile
from mincontext_core.predicates.checks import checks_in
from mincontext_exporters.files.entries import MarkedFileExporter
from mincontext_exporters.item import Item, storable

_HEADER = """\
# promptfoo tests written by `mincontext export promptfoo`.
# Each passes once its failure is gone. In promptfooconfig.yaml:
#
#   prompts: ['{{messages}}']
#   providers: [openai:chat:YOUR_MODEL]
#   tests: file://THIS_FILE
#
# One reply proves little, so run `promptfoo eval --no-cache --repeat 30`.
"""
_TEMPLATE_BRACE = re.compile(r"\{(?=[{%#])|(?<=#)\}")
_LOADED = ("file://", "package:")
_SAMPLING = ("temperature", "top_p")
_CHAT_SETTINGS = (
    *("tool_choice", "response_format", "max_tokens", "max_completion_tokens", "stop"),
    *("frequency_penalty", "presence_penalty", "reasoning_effort"),
)
_NOT_SETTINGS = {
    "model",
    "messages",
    "input",
    "system",
    "instructions",
    "metadata",
    "user",
    "store",
}
_ABOUT_THE_ENDING = re.compile(r"[\s$.]*(?:finish_reason|refusal)\b")
_MAX_REFERENCES = 1000
_OPPOSITES = {"contains": "not-contains", "not_contains": "contains"}
_NOT_CALLED = (
    "!(Array.isArray(output) ? output : output.tool_calls || [])"
    ".some(call => (call.function || call).name === context.config.tool)"
)
_BY_MINCONTEXT = """\
import json, os
from mincontext.evaluators import for_phoenix
assess = for_phoenix(allow_script=os.environ.get("MINCONTEXT_ALLOW_SCRIPT") == "1")
reply = dict(tool_calls=output) if isinstance(output, list) else output
reply = dict(content=reply) if isinstance(reply, str) else reply
verdict = assess(reply, json.loads(context["config"]["item"]))
fixed = verdict["score"] == 1
return {"pass": fixed, "score": int(fixed), "reason": verdict["explanation"]}
"""


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        # Other styles may write a line break as it is, which old and new YAML read differently.
        quoted = style if value.isprintable() else '"'
        return super().represent_scalar(tag, value, "|" if value == _BY_MINCONTEXT else quoted)


class PromptfooExporter(MarkedFileExporter):
    default_name = "mincontext.tests.yaml"
    header = _HEADER

    def _entry(self, package: Package, item: Item) -> str:
        test = {
            "description": _inert(f"Not {package.result.predicate}. {package.result.headline()}"),
            "vars": {"messages": _inert_json(item.input.get("messages", []))},
            "options": _inert(_options(package, item)),
            "assert": [_assertion(package, item)],
            "metadata": {"mincontext": item.name},
        }
        filled = {key: value for key, value in test.items() if value}
        return yaml.dump([filled], Dumper=_Dumper, sort_keys=False, width=math.inf)

    def _warnings(self, package: Package, item: Item) -> list[str]:
        warnings, options = list(item.warnings), _options(package, item)
        if _inert(options) != options:
            warnings.append(
                "The test's tools or settings differ from the request: promptfoo would run parts "
                "of them, so a $ref is written out and template syntax gets a space."
            )
        if lost := sorted(package.request.keys() - options.keys() - _NOT_SETTINGS):
            warnings.append(
                f"The test lacks the request's {', '.join(lost)}. Set that for the provider."
            )
        if package.result.turns > 1:
            warnings.append("promptfoo makes one call, so only the first turn is tested.")
        if _assertion(package, item)["type"] == "python":
            warnings.append("The assertion needs mincontext in the Python that promptfoo runs.")
        return warnings


def _options(package: Package, item: Item) -> Json:
    known = _SAMPLING + _CHAT_SETTINGS * (package.result.api == "openai-chat")
    options = {name: package.request[name] for name in known if name in package.request}
    return options | ({"tools": item.input["tools"]} if "tools" in item.input else {})


def _assertion(package: Package, item: Item) -> Json:
    """promptfoo's own where it means the same, or else our predicate itself."""
    test = PredicateFile.parse(package.predicate, f"{package.origin}: predicate.json").test
    for name, argument in test.items() if len(test) == 1 else ():
        if isinstance(argument, str) and _inert(argument) == argument:
            if name == "tool_called":
                return {"type": "javascript", "value": _NOT_CALLED, "config": {"tool": argument}}
            # Its `contains` would also look into tool calls.
            if name in _OPPOSITES and "tools" not in item.input:
                return {"type": _OPPOSITES[name], "value": argument}
    if _needs_the_ending(test):
        raise InputError(
            "promptfoo shows an assertion no finish reason, refusal or error, so this test would "
            "always pass. Export pytest."
        )
    if package.predicate.get("judge_model"):
        if not isinstance(test.get("judge"), str):
            raise InputError("promptfoo cannot run a judge inside all, any or not. Export pytest.")
        return {
            "type": "llm-rubric",
            "value": _inert(f"It is free of this failure: {test['judge']}"),
        }
    described = {"format": item.metadata["format"], "predicate": package.predicate}
    return {"type": "python", "value": _BY_MINCONTEXT, "config": {"item": _inert_json(described)}}


def _needs_the_ending(test: Json) -> bool:
    return any(
        name == "error" or (name == "json_path" and _ABOUT_THE_ENDING.match(str(argument)))
        for name, argument in checks_in(test)
    )


def _inert_json(value: Any) -> str:
    """JSON that decodes to `value` exactly. These braces can only be inside its strings."""
    return _TEMPLATE_BRACE.sub(lambda brace: f"\\u{ord(brace[0]):04x}", json.dumps(value))


def _inert(value: Any) -> Any:
    left = _MAX_REFERENCES

    def walk(value: Any, definitions: Json) -> Any:
        nonlocal left
        if isinstance(value, str):
            spaced = _TEMPLATE_BRACE.sub(lambda m: "{ " if m[0] == "{" else " }", storable(value))
            return f" {spaced}" if spaced.startswith(_LOADED) else spaced
        if isinstance(value, list):
            return [walk(inner, definitions) for inner in value]
        if not isinstance(value, dict):
            return value
        definitions = definitions | _definitions(value)
        own = {key: walk(inner, definitions) for key, inner in value.items() if key != "$ref"}
        if (name := str(value.get("$ref"))) not in definitions or (left := left - 1) < 0:
            return own
        # Where a definition refers to itself, anything is allowed.
        others = {key: schema for key, schema in definitions.items() if key != name}
        return walk(definitions[name], others) | own

    return walk(value, {})


def _definitions(schema: Json) -> Json:
    return {
        f"#/{key}/{name}": definition
        for key in ("$defs", "definitions")
        if isinstance(schema.get(key), dict)
        for name, definition in schema[key].items()
        if isinstance(definition, dict)
    }
