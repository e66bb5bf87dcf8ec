"""The checks that need no model and no code of the user's. reproduce.py shares their logic."""

import math
import re
from typing import Any, ClassVar

from mincontext_core.base.errors import InputError
from mincontext_core.base.records import Json
from mincontext_core.predicates.calls import HISTORY_CHECKS, argument_texts
from mincontext_core.predicates.checks import PLAIN_CHECKS, reply_text
from mincontext_core.predicates.jsonpath import parse_condition
from mincontext_core.predicates.predicate import Ask, Check
from mincontext_core.trace.reply import Reply

_REGEX_SECONDS = 2
_MAX_REPEATS = 100_000
"""`regex` unrolls counted repeats when it compiles, and nested ones multiply."""


def text_argument(argument: Any, *, may_be_empty: bool = False) -> str:
    if isinstance(argument, bool) or not isinstance(argument, str | int):
        raise ValueError("its argument must be text")
    if argument == "" and not may_be_empty:
        raise ValueError("its argument is empty")
    return str(argument)


class _Plain(Check):
    name: ClassVar[str]
    may_be_empty: ClassVar[bool] = False

    def __init__(self, argument: Any) -> None:
        super().__init__(text_argument(argument, may_be_empty=self.may_be_empty))

    def holds(self, reply: Reply, ask: Ask) -> bool:
        return PLAIN_CHECKS[self.name](self.argument, reply.model_dump())


class Contains(_Plain):
    name = "contains"


class Words(_Plain):
    name = "words"

    def __init__(self, argument: Any) -> None:
        super().__init__(text_argument(argument).strip())


class NotContains(_Plain):
    name = "not_contains"


class Exact(_Plain):
    name, may_be_empty = "exact", True


class ErrorMatches(_Plain):
    name, may_be_empty = "error", True


class JsonPath(_Plain):
    name = "json_path"

    def __init__(self, argument: Any) -> None:
        super().__init__(argument)
        parse_condition(self.argument)


class ToolCalled(_Plain):
    name = "tool_called"

    def __init__(self, argument: Any) -> None:
        if not isinstance(argument, dict):
            self.argument: Any = text_argument(argument).strip()
            return
        arguments = argument.get("arguments", {})
        if argument.keys() - {"name", "arguments"} or not isinstance(arguments, dict):
            raise ValueError("give a tool's name, or an object with `name` and `arguments`")
        self.argument = {"name": text_argument(argument.get("name")), "arguments": arguments}


class _OfHistory(_Plain):
    reads_request = True

    def __init__(self, argument: Any) -> None:
        super().__init__(text_argument(argument, may_be_empty=True).strip())

    def holds_after(self, request: Json, reply: Reply) -> bool:
        return HISTORY_CHECKS[self.name](self.argument, reply.model_dump(), request)


class RepeatsCall(_OfHistory):
    name, may_be_empty = "repeats_call", True


class CalledUnasked(_OfHistory):
    name = "called_unasked"


class CalledWithout(_OfHistory):
    name = "called_without"

    def __init__(self, argument: Any) -> None:
        super().__init__(argument)
        if not re.fullmatch(r"[^,]+,[^,]+", self.argument):
            raise ValueError("write TOOL,EARLIER_TOOL")


class Regex(Check):
    def __init__(self, argument: Any) -> None:
        # `regex` can time out, which `re` cannot. reproduce.py has only `re`, so both must agree.
        import regex

        super().__init__(text_argument(argument))
        repeats = re.findall(r"(\)?)\{(\d{1,20})(?:,\d*)?\}", self.argument)
        of_groups = math.prod(int(count) or 1 for group, count in repeats if group)
        if of_groups * max([1, *(int(n) for group, n in repeats if not group)]) > _MAX_REPEATS:
            raise ValueError("its repeat counts are too large")
        try:
            re.compile(self.argument)
            self._pattern = regex.compile(self.argument)
        except (re.error, regex.error, RecursionError, OverflowError) as error:
            raise ValueError(str(error)) from None

    def holds(self, reply: Reply, ask: Ask) -> bool:
        return self.is_in(reply_text(reply.model_dump(), self.argument))

    def is_in(self, text: str) -> bool:
        try:
            return bool(self._pattern.search(text, timeout=_REGEX_SECONDS, concurrent=True))
        except TimeoutError:
            raise InputError(
                f"The regex took over {_REGEX_SECONDS} s on one text. Avoid nested repeats."
            ) from None


class Arguments(Regex):
    def holds(self, reply: Reply, ask: Ask) -> bool:
        return any(map(self.is_in, argument_texts(reply.model_dump())))
