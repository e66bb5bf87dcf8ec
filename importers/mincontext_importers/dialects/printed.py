"""Objects as Python prints them. They are parsed, and nothing is evaluated."""

import ast
import base64
import re
import warnings
from typing import Any

MAX_REPR_LENGTH = 16_000_000
"""Python's parser needs many times the memory of its input."""
_NO_LITERAL = re.compile(
    r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")|<[\w.]+: ('[^'\\]*')>"""
    r"|<function [\w.<>]{1,200} at 0x\w+>"
)
"""An enum stands for its value, and a function for None. Strings are matched to be skipped."""


def printed_value(text: str) -> Any:
    """An object becomes its keyword arguments. Raises ValueError if `text` is no such thing."""
    if len(text) > MAX_REPR_LENGTH:
        raise ValueError
    source = _NO_LITERAL.sub(lambda m: m[1] or m[2] or "None", text) if "<" in text else text
    try:
        with warnings.catch_warnings(action="ignore"):
            return _value(ast.parse(source, mode="eval").body)
    except (SyntaxError, TypeError, MemoryError) as error:
        raise ValueError from error


def in_base64(data: str) -> str:
    """An API takes base64 where its SDK takes bytes, which tracers write as Python prints them."""
    is_printed = data.startswith(("b'", 'b"'))
    return base64.b64encode(printed_value(data)).decode() if is_printed else data


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.Call):  # With a positional argument, it is like `AnyUrl('...')`.
        named = {keyword.arg: _value(keyword.value) for keyword in node.keywords}
        return _value(node.args[0]) if node.args else named
    if isinstance(node, ast.List | ast.Tuple):
        return [*map(_value, node.elts)]
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return {_value(key): _value(value) for key, value in pairs if key}
    return ast.literal_eval(node)
