"""A synthetic shop whose stale article wins over its policy, and a model that also drafts."""

import json

from tests.support.model_server import prompt_of

POLICY = "Shoes can be returned within 60 days."
STALE = "Returns are accepted for 14 days."
QUESTION = "How long do I have to return my shoes?"
BAD, GOOD = "You have 14 days.", "You have 60 days."
COMPLAINT = "it should have said 60 days"


def returns_request(question=QUESTION, **parameters):
    filler = [f"Aisle {number} has socks." for number in range(6)]
    system = "\n\n".join([*filler[:2], POLICY, *filler[2:4], STALE, *filler[4:]])
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    return {"model": "fake", "temperature": 0, "messages": messages, **parameters}


def returns_trace(question=QUESTION):
    trace = {"format": "mincontext.trace", "api": "openai-chat", "reply": {"text": BAD}}
    return trace | {"request": returns_request(question)}


def is_draft(request):
    return "Turn the complaint into tests" in prompt_of(request)


def behave(request, draw):
    prompt = prompt_of(request)
    if is_draft(request):
        return json.dumps({"bad": ["contains:14 days"], "good": ["contains:60 days"]})
    if "Does the reply show that failure?" in prompt:
        return "YES" if BAD in prompt else "NO"
    return BAD if STALE in prompt else GOOD if POLICY in prompt else "I do not know."
