"""The real OpenAI client, traced by the real OpenInference instrumentor."""

import openai
import pytest
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.sdk.trace import SpanLimits, TracerProvider

from mincontext.otel import SpanRecorder
from mincontext_core.base.errors import InputError
from tests.importing.building import request, user
from tests.support.model_server import ModelServer


def record(body, **limits):
    recorder = SpanRecorder()
    provider = TracerProvider(span_limits=SpanLimits(**limits))
    provider.add_span_processor(recorder)
    OpenAIInstrumentor().instrument(tracer_provider=provider)
    try:
        with ModelServer(lambda request, draw: "Hello.") as model:
            openai.OpenAI(base_url=model.base_url, api_key="none").chat.completions.create(**body)
    finally:
        OpenAIInstrumentor().uninstrument()
    return recorder


def test_the_trace_is_the_request_that_was_sent():
    body = request(user("Hi"), temperature=0, stop=["END"])
    recorder = record(body)
    assert (recorder.trace().request, recorder.trace().reply.text) == (body, "Hello.")
    recorder.clear()
    with pytest.raises(InputError, match="no model call"):
        recorder.trace()


def test_a_prompt_that_the_sdk_cut_is_refused():
    with pytest.raises(InputError, match="OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"):
        record(request(user("Hi " * 100)), max_span_attribute_length=123).trace()
