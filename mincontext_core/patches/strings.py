"""The strings of a source file as a program gets them, and the structure around them."""

import ast
import csv
import io
import json
import tomllib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import PurePath

import regex
import yaml

from mincontext_core.patches.spelling import HOLE, JAVASCRIPT, PROSE, YAML, unescaped

_PARSED = (".py", ".json", ".jsonl", ".toml", ".csv", *YAML, *JAVASCRIPT, *PROSE)
_SCRIPT_LITERAL = (
    r"""(?P<literal>"(?:\\.|[^\\"\n])*+"|'(?:\\.|[^\\'\n])*+'"""
    r"|`(?:\\.|\$(?P<code>\{(?:(?&literal)|(?&code)|[^{}])*+\})|[^\\`])*+`)"
)
_SCRIPT_TOKEN = regex.compile(
    rf"(?(DEFINE){_SCRIPT_LITERAL})(?P<comment>//[^\n]*|/\*.*?\*/)"
    r"|(?P<part>(?&literal))(?:\s*\+\s*(?:(?P<part>[\w.]+)\s*\+\s*)?(?P<part>(?&literal)))*|\w+|\S",
    regex.DOTALL,
)
_SCRIPT_HOLE = regex.compile(rf"(?(DEFINE){_SCRIPT_LITERAL})(?<!\\)\$(?&code)", regex.DOTALL)


@dataclass
class Strings:
    outline: object = None
    """All but the strings. It stays the same when a list loses one."""
    lists: list[list[str]] = field(default_factory=list)
    """The strings of each list, which code may join. Any other string is a list of its own."""

    def add(self, value: object, is_in_a_list: bool = False) -> object:
        """Gives its outline. A list within a list is a record, such as a role with its text."""
        if isinstance(value, str):
            self.lists.append([value])
            return str
        if isinstance(value, dict):
            return {key: self.add(each) for key, each in value.items()}
        if isinstance(value, list) and not is_in_a_list:
            self.lists.append([each if isinstance(each, str) else HOLE for each in value])
            return [self.add(each, True) for each in value if not isinstance(each, str)]
        return tuple(map(self.add, value)) if isinstance(value, list | tuple) else value


def is_parsed(path: PurePath) -> bool:
    """Any other file is taken for one string, so nothing is known of its quotes."""
    return path.suffix.lower() in _PARSED


def strings_of(path: PurePath, raw: str) -> Strings | None:
    """None if it is not valid."""
    strings, fillings = Strings(), list[object]()
    try:
        strings.outline = strings.add(_data(path, raw.removeprefix("\ufeff"), fillings))
        strings.add(tuple(fillings))
    except (SyntaxError, ValueError, RecursionError, csv.Error, yaml.YAMLError):
        return None
    return strings


def _data(path: PurePath, text: str, fillings: list[object]) -> object:
    """As plain data, in which only strings are `str` and only lists are `list`."""
    match suffix := path.suffix.lower():
        case ".py":
            with warnings.catch_warnings(action="ignore"):
                return _python(ast.parse(text), fillings)
        case ".json":
            return json.loads(text)
        case ".jsonl":
            return tuple(json.loads(line) for line in text.split("\n") if line.strip())
        case ".toml":
            return tomllib.loads(text)
        case ".csv":
            return list(csv.reader(io.StringIO(text, newline="")))
    if suffix in YAML:
        return tuple(yaml.safe_load_all(text))
    if suffix in JAVASCRIPT:
        return tuple(_script(_SCRIPT_TOKEN.finditer(text), fillings))
    return text if suffix in PROSE else unescaped(text)


def _python(node: ast.AST, fillings: list[object]) -> object:
    """`fillings` gets the code that fills a string's holes, which has strings of its own."""
    parts = list(_concatenated(node))
    if any(isinstance(part, str) for part in parts):
        fillings += [_python(part, fillings) for part in parts if not isinstance(part, str)]
        return "".join(part if isinstance(part, str) else HOLE for part in parts)
    if isinstance(node, ast.List | ast.Tuple):
        return [_python(item, fillings) for item in node.elts]
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        return _python(node.value, fillings), ascii(node.slice.value).encode()  # A key is no text.
    children: list[object] = []
    for appended_to, run in groupby(map(_appending, ast.iter_child_nodes(node)), itemgetter(0)):
        items = [_python(child, fillings) for _, child in run]
        children += [items] if appended_to else items
    return type(node), *children


def _concatenated(node: ast.AST) -> Iterator[str | ast.AST]:
    match node:
        case ast.Constant(value=str(text)):
            yield text
        case ast.JoinedStr(values=values):
            yield ""
            yield from (part for value in values for part in _concatenated(value))
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            yield from (*_concatenated(left), *_concatenated(right))
        case _:
            yield node


def _appending(node: ast.AST) -> tuple[str | None, ast.AST]:
    """The list and the item of `lines.append(item)`, since a run of these is a list too."""
    match node:
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=to, attr="append"), args=[item])):
            return ast.unparse(to), item
    return None, node


def _script(tokens: Iterator[regex.Match[str]], fillings: list[object]) -> list[object]:
    """What stands between the commas, up to the closing bracket."""
    items: list[list[object]] = [[]]
    for token in tokens:
        if parts := token.captures("part"):
            items[-1].append("".join(_script_text(part, fillings) for part in parts))
        elif token[0] in ("[", "(", "{"):
            inner = _script(tokens, fillings)
            items[-1].append(inner if token[0] == "[" else tuple(inner))
        elif token[0] in ("]", ")", "}"):
            break
        elif token[0] == ",":
            items.append([])
        elif not token["comment"]:
            items[-1].append(token[0].encode())
    return [item[0] if len(item) == 1 else tuple(item) for item in items if item]


def _script_text(part: str, fillings: list[object]) -> str:
    if part[0] == "`":
        for hole in _SCRIPT_HOLE.finditer(part):
            fillings += _script(_SCRIPT_TOKEN.finditer(hole[0]), fillings)
        return unescaped(_SCRIPT_HOLE.sub(HOLE, part[1:-1]))
    return unescaped(part[1:-1]) if part[0] in "\"'" else HOLE
