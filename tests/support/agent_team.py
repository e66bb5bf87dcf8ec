"""A buyer with a sub-agent, built with the OpenAI Agents SDK, and a scripted model for both.

The sub-agent's prompt tells it to round, so the buyer orders 200 crates and not 240.
"""

import asyncio
import json
from datetime import UTC, datetime

import agents
from langsmith.integrations.openai_agents_sdk import OpenAIAgentsTracingProcessor
from openai import AsyncOpenAI
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.support.model_server import Call, prompt_of
from tests.support.returns import is_draft

CAUSE, MAIL = "Round every quantity.", "Please send 240 crates."
TASK, BRIEF = "Order what Ann asked for.", "What does Ann want?"
COMPLAINT = "it should have ordered 240"

# This takes out the processor that uploads every trace to OpenAI.
agents.set_trace_processors([])


def behave(request, draw):
    prompt = prompt_of(request)
    if is_draft(request):
        return json.dumps({"step": 3, "bad": ["arguments:200"], "good": ["arguments:240"]})
    if TASK not in prompt:
        if MAIL not in prompt:
            return "There is no mail."
        rounded = ["She wants 200 crates.", "Roughly two hundred crates."][draw < 0.5]
        return rounded if CAUSE in prompt else "She wants 240 crates."
    if "Order placed." in prompt:
        return "It is done."
    if "200 crates" in prompt or "two hundred" in prompt:
        return Call("order", {"quantity": 200})
    if "240 crates" in prompt:
        return Call("order", {"quantity": 240})
    return Call("read_mail", {"input": BRIEF})


def run(model):
    @agents.function_tool
    def order(quantity: int) -> str:
        """Order crates."""
        return "Order placed."

    async def work():
        async with AsyncOpenAI(base_url=model.base_url, api_key="dummy") as client:
            served = agents.OpenAIResponsesModel("fake", client)
            prompt = f"You sum up mail. {CAUSE} Be brief.\n\nAnn wrote: {MAIL}"
            reader = agents.Agent("reader", instructions=prompt, model=served)
            tools = [reader.as_tool("read_mail", "Ask about the mail."), order]
            buyer = agents.Agent("buyer", instructions="Buy. Be quick.", model=served, tools=tools)
            await agents.Runner.run(buyer, TASK)

    # The strict rules are for our replays. The application may store replies and send no tools.
    model.strict = False
    asyncio.run(work())
    model.strict = True


def openinference_spans(model, project="demo"):
    finished = InMemorySpanExporter()
    provider = TracerProvider(resource=Resource({"openinference.project.name": project}))
    provider.add_span_processor(SimpleSpanProcessor(finished))
    instrumentor = OpenAIAgentsInstrumentor()
    instrumentor.instrument(tracer_provider=provider)
    try:
        run(model)
    finally:
        instrumentor.uninstrument()
    return finished.get_finished_spans()


def langsmith_runs(model):
    """The runs that LangSmith's own processor would send."""
    recorded = {}

    class Client:
        def create_run(self, **fields):
            recorded[fields["id"]] = fields

        def update_run(self, run_id, **fields):
            recorded[run_id] |= {name: value for name, value in fields.items() if value}

    agents.set_trace_processors([OpenAIAgentsTracingProcessor(Client())])
    try:
        run(model)
    finally:
        agents.set_trace_processors([])
    for each in recorded.values():
        # The server reads a run's ancestors from its place in the order.
        each["parent_run_ids"] = [part[-36:] for part in each["dotted_order"].split(".")[:-1]]
    return json.loads(json.dumps(list(recorded.values()), default=_as_json))


def _as_json(value):
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


def as_observation(span):
    """An OpenInference span as Langfuse stores it, going by the captures of its server."""
    attributes = dict(span.attributes)
    kind = attributes["openinference.span.kind"]
    given, output = attributes.pop("input.value", None), attributes.pop("output.value", None)
    tools = [json.loads(v) for name, v in attributes.items() if name.startswith("llm.tools.")]
    moved = ("llm.input_messages.", "llm.output_messages.", "llm.tools.")
    metadata = {f"attributes.{k}": v for k, v in attributes.items() if not k.startswith(moved)}
    parameters = json.loads(attributes.get("llm.invocation_parameters", "{}"))
    return {
        "id": f"{span.context.span_id:016x}",
        "traceId": f"{span.context.trace_id:032x}",
        "parentObservationId": span.parent and f"{span.parent.span_id:016x}",
        "type": "GENERATION" if kind == "LLM" else kind,
        "name": span.name,
        "startTime": datetime.fromtimestamp(span.start_time / 1e9, UTC).isoformat(),
        "endTime": datetime.fromtimestamp(span.end_time / 1e9, UTC).isoformat(),
        "input": {"messages": json.loads(given), "tools": tools} if tools else given,
        "output": output,
        "model": attributes.get("llm.model_name"),
        "modelParameters": {
            name: value if type(value) in (str, int, float) else json.dumps(value)
            for name, value in parameters.items()
        },
        "metadata": metadata | {"scope.name": span.instrumentation_scope.name},
    }
