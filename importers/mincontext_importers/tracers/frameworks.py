"""Agent frameworks that trace themselves, each with a quirk or two."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

from mincontext_core.apis.detection import api_of_model
from mincontext_core.base.records import Api, Json
from mincontext_importers.dialects.attributes import requested_model
from mincontext_importers.dialects.inputs import RecordedPrompt, read_prompt
from mincontext_importers.dialects.parameters import parameter_sources, recorded_parameters
from mincontext_importers.dialects.serialized import with_parts
from mincontext_importers.dialects.surroundings import agent_of, agents_instructions
from mincontext_importers.spans.values import (
    as_dict,
    as_list,
    as_text,
    decoded,
    first,
    is_blank,
    structure,
    under,
)
from mincontext_importers.tracers.genai import CAPTURE
from mincontext_importers.tracers.litellm import without_route
from mincontext_importers.tracers.openinference import OpenInference
from mincontext_importers.tracers.profile import ANYTHING, Profile


class GoogleAdk(Profile):
    title = "Google ADK"
    remarks = (
        "Those only where it writes the GenAI conventions, and then thought signatures too. Its "
        "own attribute and OpenInference have the whole request, except that ADK 1 leaves out "
        "inline media and signatures"
    )
    marks = ("gcp.vertex.agent.invocation_id",)
    loses = tuple(name for name in ANYTHING if name not in ("tools", "max_tokens"))
    switches: ClassVar = {
        "capture": f"Set {CAPTURE}=SPAN_ONLY and OTEL_SEMCONV_STABILITY_OPT_IN="
        "gen_ai_latest_experimental, or for ADK 1 ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true,"
    }

    def interpret(self) -> None:
        span, own = self.span, under(self.span.attributes, "gcp.vertex.agent")
        if is_blank(span.input) and not is_blank(own.get("llm_request")):
            span.kind, span.input, span.output = (
                "model",
                own["llm_request"],
                own.get("llm_response"),
            )

    def model(self, recorded: str) -> str:
        """It reaches other vendors through LiteLLM."""
        return without_route(recorded)

    def unrecorded(self, request: Json, api: Api) -> list[str]:
        return [] if "contents" in self.prompt().fields else [*self.loses]


class Strands(Profile):
    title = "Strands Agents"
    remarks = (
        "The tools are on the agent's span with `gen_ai_tool_definitions`. Otherwise only those "
        "that ran are known"
    )
    scopes = ("strands.",)
    loses = ANYTHING

    def matches(self) -> bool:
        provider = first(self.span.attributes, "gen_ai.provider.name", "gen_ai.system")
        return super().matches() or provider == "strands-agents"

    def prompt(self) -> RecordedPrompt:
        """Whatever the provider, its messages hold Converse's blocks, at times as JSON text."""
        prompt = super().prompt()
        messages = [_with_converse_results(with_parts(each)) for each in prompt.messages]
        roles = {first(as_dict(each), "role", "event.name") for each in messages}
        if not (prompt.system or roles & {"system", "gen_ai.system.message"}):
            prompt.system = agents_instructions(self.span)
        return replace(prompt, messages=messages)

    def api(self, prompt: RecordedPrompt) -> Api | None:
        return api_of_model(requested_model([self.span]) or "")


def _with_converse_results(message: Any) -> Any:
    def result(part: Json) -> Json:
        blocks = as_list(part.get("response"))
        if not blocks or not all(as_dict(block).keys() & {"text", "json"} for block in blocks):
            return part
        texts = [as_text(block.get("text", block.get("json"))) for block in blocks]
        return {**part, "response": [{"type": "text", "text": text} for text in texts]}

    parts = as_dict(message).get("parts")
    return {**message, "parts": [*map(result, parts)]} if parts else message


class AgentFramework(Profile):
    title = "Microsoft Agent Framework"
    remarks = "The agent's span has the tools and the sampling parameters, so export it too"
    scopes = ("agent_framework", "Experimental.Microsoft.Agents")
    loses = ANYTHING
    switches: ClassVar = {
        "capture": "Set ENABLE_SENSITIVE_DATA=true, or EnableSensitiveData in .NET,"
    }

    def matches(self) -> bool:
        above = (each.attributes.get("gen_ai.provider.name") for each in self.span.ancestors())
        return super().matches() or "microsoft.agent_framework" in above

    def parameters(self, fields: Json, model: Any, lost: list[str]) -> Json:
        agent = agent_of(self.span)
        given = recorded_parameters(*parameter_sources(agent)) if agent else {}
        if (held := str(self.span.attributes.get("gen_ai.conversation.id"))).startswith("resp_"):
            given["previous_response_id"] = held
        return given | super().parameters(fields, model, lost)

    def prompt(self) -> RecordedPrompt:
        prompt = super().prompt()
        for part in (part for each in prompt.messages for part in as_dict(each).get("parts") or ()):
            # Its previews recorded a result inside its own wrapper.
            if (wrapper := as_dict(part.get("response"))).get("type") == "function_result":
                part["response"] = wrapper.get("result")
        return prompt

    def restore(self, request: Json, api: Api) -> None:
        for tool in request.get("tools", ()) if api == "openai-responses" else ():
            if tool.get("type") == "function":
                tool["parameters"] = {**tool.get("parameters", {}), "additionalProperties": False}


class AutoGen(OpenInference):
    title = "AutoGen AgentChat, through OpenInference"
    remarks = "Speakers' names, and the requested model name"
    marks, scopes = (), ("openinference.instrumentation.autogen_agentchat",)
    loses = ANYTHING

    def matches(self) -> bool:
        return super().matches() or "ChatCompletionClient.create" in self.span.name

    def prompt(self) -> RecordedPrompt:
        prompt = super().prompt()
        messages = [each for message in prompt.messages for each in _autogen_messages(message)]
        return replace(prompt, messages=messages)


def _autogen_messages(message: Json) -> Iterator[Json]:
    """Results and the text beside calls are outside the convention."""
    listed = as_list(message.get("function")) or under(message, "function").values()
    results = [*map(as_dict, listed)]
    for result in results:
        status = "error" if result.get("is_error") else None
        fields = {"tool_call_id": result["call_id"], "content": result["content"]}
        yield {"role": "tool", **fields, "status": status}
    if not results:
        role = "system" if message["role"] == "developer" else message["role"]
        yield {**message, "role": role, "content": first(message, "content", "thought")}


class Mlflow(Profile):
    title = "MLflow Tracing"
    remarks = (
        "Nothing where it traces OpenAI's or Anthropic's client. Other spans are read as if they "
        "had no profile"
    )
    marks = ("mlflow.spanType",)

    def interpret(self) -> None:
        span, kind = self.span, str(decoded(self.span.attributes["mlflow.spanType"]))
        kinds: dict[str, Any] = {"CHAT_MODEL": "model", "LLM": "model", "RETRIEVER": "retriever"}
        span.kind = {**kinds, "TOOL": "tool", "MEMORY": "memory"}.get(kind, "other")
        span.input = span.input or span.attributes.get("mlflow.spanInputs")
        span.output = span.output or span.attributes.get("mlflow.spanOutputs")
        span.model = span.model or structure(span.attributes.get("mlflow.llm.model"))
        span.parameters = span.parameters or as_dict(span.attributes.get("invocation_params"))

    def is_known(self, prompt: RecordedPrompt) -> bool:
        return prompt.is_request

    def own_tools(self) -> list[Any]:
        """Its own list is a summary, which serves where the call's arguments define no tools."""
        prompt = read_prompt(self.span.input)
        given = as_list(self.span.parameters.get("tools")) or (prompt and prompt.tools)
        if "tools" in as_dict(self.span.input) or (given and all(map(as_dict, given))):
            return []
        return [*map(_as_schema, as_list(self.span.attributes.get("mlflow.chat.tools")))]


def _as_schema(value: Any) -> Any:
    """MLflow writes every unset keyword as null, and leaves out the type of an object."""
    if not isinstance(value, dict):
        return value
    filled = {"type": "object"} if "properties" in value and "required" in value else {}
    return filled | {k: _as_schema(v) for k, v in value.items() if v is not None}


class SpringAi(Profile):
    title = "Spring AI"
    remarks = "The roles of its messages, so its own record of a prompt is refused"
    scopes = ("org.springframework.",)
    marks = ("spring.ai.model.request.tool.names",)
    switches: ClassVar = dict.fromkeys(
        ("capture", "roles"),
        "Spring AI's spans have no messages with roles. Add an ObservationFilter that writes "
        "gen_ai.input.messages,",
    )

    def matches(self) -> bool:
        above = (key for span in self.span.ancestors() for key in span.attributes)
        return super().matches() or any(key.startswith("spring.ai.") for key in above)

    def is_known(self, prompt: RecordedPrompt) -> bool:
        return False  # What is there was written by the application's own filter.
