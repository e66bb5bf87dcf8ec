"""Predicates as people write them: inline, or in a JSON or YAML file."""

import contextlib
import json
import re
from functools import partial
from pathlib import Path
from typing import Any

from mincontext_core.base import plugins
from mincontext_core.base.display import one_line
from mincontext_core.base.errors import InputError
from mincontext_core.base.files import each_key_once, read_text
from mincontext_core.base.messages import advice
from mincontext_core.base.records import Json
from mincontext_core.predicates.predicate import (
    COMBINATORS,
    LeadsTo,
    Onward,
    Predicate,
    PredicateFile,
)

_CALL = re.compile(r"\s*(all|any|not)\((.*)\)\s*", re.DOTALL)
_MAX_DEPTH = 20


class CodeRefusedError(InputError):
    """The predicate would run code, and that was not allowed."""


def parse_predicate(
    spec: object, *, allow_script: bool = False, folder: Path | None = None
) -> Predicate:
    """From inline text, a file's content or a package's predicate.json. A list means all of them.

    Nothing is run or opened unless `allow_script` is set. Scripts are looked for in `folder`.
    """
    if isinstance(spec, Predicate):
        return spec
    stored = PredicateFile(test={})
    if isinstance(spec, dict) and "test" in spec:
        stored = PredicateFile.parse(spec, "the predicate")
        spec = stored.test
    parser = _Parser(allow_script, folder)
    predicate = Predicate(parser.tree(spec, 0), stored.cut_replies_count, stored.judge_model)
    if good := stored.good:
        return predicate.with_good(Predicate(parser.tree(good.test, 0)), learned=good.learned)
    return predicate


def read_predicate(path: Path, *, allow_script: bool = False) -> Predicate:
    text = read_text(path)
    try:
        spec = json.loads(text, object_pairs_hook=partial(_each_key_once, path))
    except (ValueError, RecursionError):
        spec = _load_yaml(text, path)
    try:
        return parse_predicate(spec, allow_script=allow_script, folder=path.parent)
    except InputError as error:
        raise InputError(f"{path}: ", error) from None


def _load_yaml(text: str, path: Path) -> Any:
    import yaml

    class Loader(yaml.BaseLoader):
        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
            _each_key_once(path, [(str(k), v) for k, v in self.construct_pairs(node, deep=True)])
            return super().construct_mapping(node, deep)

    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            raise InputError(f"{path}: a predicate file cannot use YAML aliases.")
        # Every scalar stays text: `contains: no` means the word, and `contains: 1.50` its digits.
        return yaml.load(text, Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is neither JSON nor YAML: {one_line(str(error), 200)}") from None


def _each_key_once(origin: object, pairs: list[tuple[str, Any]]) -> Json:
    return each_key_once(origin, pairs, "To combine checks, list them under `all` or `any`.")


class _Parser:
    def __init__(self, allow_script: bool, folder: Path | None) -> None:
        self._allow_script, self._folder = allow_script, folder

    def tree(self, spec: object, depth: int) -> Json:
        if depth > _MAX_DEPTH:
            raise InputError(f"The predicate is nested more than {_MAX_DEPTH} deep.")
        if isinstance(spec, str):
            spec = _from_inline(spec)
        if isinstance(spec, list | tuple):
            return self.tree(spec[0] if len(spec) == 1 else {"all": list(spec)}, depth + 1)
        if not isinstance(spec, dict) or len(spec) != 1:
            raise InputError(
                "A predicate has one name, as in contains:TEXT. Join several with all or any."
            )
        ((name, argument),) = spec.items()
        if name == "not":
            return {name: self.tree(argument, depth + 1)}
        if name == "leads_to" and isinstance(argument, dict):
            later = Predicate(self.tree(argument.get("test"), depth + 1))
            onward = {key: value for key, value in argument.items() if key != "test"}
            return {name: LeadsTo(Onward.parse(onward, "leads_to"), later)}
        if name not in COMBINATORS:
            return {name: self._check(str(name), argument)}
        if not isinstance(argument, list) or not argument:
            raise InputError(
                f"`{name}` takes a list of predicates, as in {name}(contains:a, regex:b)."
            )
        return {name: [self.tree(part, depth + 1) for part in argument]}

    def _check(self, name: str, argument: Any) -> Any:
        kind = plugins.load("predicates", name)
        if kind.runs_code and not self._allow_script:
            remedy = advice("Read it, and pass {allow_script} if you trust it.")
            raise CodeRefusedError(f"The {name} predicate runs code. ", remedy)
        if name == "script" and self._folder and isinstance(argument, str):
            argument = str(self._folder / argument)
        try:
            return kind(argument)
        except ValueError as error:
            raise InputError(f"Bad {name} predicate: {error}.") from None


def _from_inline(text: str) -> object:
    if text.lstrip().startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(text, object_pairs_hook=partial(_each_key_once, "The predicate"))
    if call := _CALL.fullmatch(text):
        return {call[1]: _split_arguments(call[2])}
    name, colon, argument = text.partition(":")
    if not colon and name.strip() not in ("error", "repeats_call"):
        raise InputError(
            f"{one_line(text)!r} is not a predicate. Write NAME:ARGUMENT, as in "
            f"contains:{one_line(text, 30) or 'TEXT'}. "
            f"Names: {', '.join(plugins.names('predicates'))}."
        )
    return {name.strip(): argument}


def _split_arguments(text: str) -> list[str]:
    """At each comma that a predicate follows, unless it is inside a nested all, any or not."""
    names = "|".join(map(re.escape, [*plugins.names("predicates"), *COMBINATORS]))
    parts: list[str] = []
    for part in re.split(rf",\s*(?=(?:{names})[:(])", text):
        last = parts[-1].lstrip() if parts else ""
        if last.startswith(("all(", "any(", "not(")) and last.count("(") > last.count(")"):
            parts[-1] += f", {part}"
        else:
            parts.append(part)
    return parts
