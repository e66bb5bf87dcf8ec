"""A reviewer is advised only of what a job's page offers."""

import pytest

from mincontext_core.base.messages import Message, advice
from mincontext_core.base.notices import Notice
from mincontext_core.frontends.service.wording import for_operator, for_reviewer


@pytest.mark.parametrize(
    ("message", "told"),
    [
        (advice("Try {min_rate:0.2}."), "Try `0.2` under “Lowest failure rate” on the job's page."),
        (
            Message("It is short.", advice(" Try {stats_mode:kofn}."), " Sorry."),
            "It is short. Sorry.",
        ),
        (Message("It is call 3.", advice(" {call} picks one.")), "It is call 3."),
        (
            Notice(code="short", text="It is short.", remedies=[advice("Try {turns}.")]),
            "It is short.",
        ),
        ("No run. See `mincontext setup langsmith`.", "No run. See `mincontext setup langsmith`."),
        ("The reply: pass --force. Or not.", "The reply: pass --force. Or not."),
    ],
)
def test_advice_names_a_field_or_is_left_out(message, told):
    assert (for_reviewer(message), for_operator(message)) == (told, [])


def test_what_only_the_operator_can_change_keeps_its_cause():
    message = advice("{max_cost} needs a price. Pass {price:IN,OUT}.")
    told = for_reviewer(message)
    assert told.startswith("The cap on cost needs a price") and "Whoever runs the service" in told
    assert "--" not in told and "max_cost" not in told
    assert for_operator(message) == ["max_cost", "models.price"]
