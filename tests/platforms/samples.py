"""A synthetic call that the platform tests store, fetch and compare."""

from mincontext_core.trace.loading import fetch_trace

REQUEST = {
    "model": "gpt-4.1-mini",
    "messages": [
        {"role": "system", "content": "You answer questions about parcels."},
        {"role": "user", "content": "Where is my parcel, bitte schön? 📦"},
    ],
    "temperature": 0.5,
}
MESSAGE = {"role": "assistant", "content": "I have cancelled it."}
COMPLETION = {
    "id": "chatcmpl-1",
    "object": "chat.completion",
    "model": "gpt-4.1-mini",
    "choices": [{"index": 0, "message": MESSAGE, "finish_reason": "stop"}],
}
FIRST_TURN = {"model": "gpt-4.1", "input": "My name is Ada."}
FIRST_RESPONSE = {
    "id": "resp_1",
    "object": "response",
    "output": [
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": "Hello, Ada."}],
        }
    ],
}
SECOND_TURN = {"model": "gpt-4.1", "input": "Who am I?", "previous_response_id": "resp_1"}
SECOND_RESPONSE = FIRST_RESPONSE | {"id": "resp_2", "previous_response_id": "resp_1"}


def asking(question):
    return REQUEST | {"messages": [{"role": "user", "content": question}]}


def assert_has_first_turn(ref, source):
    request = fetch_trace(ref, source=source).request
    assert "previous_response_id" not in request
    text = str(request["input"])
    assert text.index("My name is Ada.") < text.index("Hello, Ada.") < text.index("Who am I?")
