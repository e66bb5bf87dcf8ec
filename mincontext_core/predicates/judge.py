"""The check that has a model compare the reply with a description of the failure."""

from typing import Any

from mincontext_core.predicates.checks import judge_prompt, judge_verdict
from mincontext_core.predicates.plain import text_argument
from mincontext_core.predicates.predicate import Ask, Check
from mincontext_core.trace.reply import Reply


class Judge(Check):
    asks_model = True

    def __init__(self, argument: Any) -> None:
        super().__init__(text_argument(argument))

    def holds(self, reply: Reply, ask: Ask) -> bool | None:
        return judge_verdict(ask(judge_prompt(self.argument, reply.model_dump())))


class JudgeInContext(Judge):
    """For a failure such as "contradicts the documents". Each verdict costs the prompt again."""

    sees_context = True
