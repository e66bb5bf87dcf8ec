"""A profile for each producer: how to tell it, where it keeps things, and what it loses."""

from mincontext_importers.dialects.conventions import read_conventions
from mincontext_importers.spans.span import Span
from mincontext_importers.tracers import frameworks, genai, printing
from mincontext_importers.tracers.claude_code import ClaudeCode
from mincontext_importers.tracers.langfuse_openai import LangfuseOpenAi, OpenLit
from mincontext_importers.tracers.langsmith_wrappers import LangSmithWrapper, WrapGemini
from mincontext_importers.tracers.litellm import LiteLlm
from mincontext_importers.tracers.llamaindex import LlamaIndex
from mincontext_importers.tracers.mastra import Mastra
from mincontext_importers.tracers.openinference import LangChain, OpenAiAgents, OpenInference
from mincontext_importers.tracers.profile import Profile
from mincontext_importers.tracers.pydantic_ai import PydanticAi

# The first that matches reads the span. A framework comes before the tracer that carries it, and
# a tracer before the conventions that it follows, since the later ones' marks are on its spans too.
PROFILES: tuple[type[Profile], ...] = (
    *(frameworks.Mlflow, WrapGemini, LangSmithWrapper, PydanticAi, LangChain, LlamaIndex),
    *(Mastra, genai.VercelAi, OpenAiAgents, frameworks.GoogleAdk, frameworks.Strands),
    *(frameworks.AutoGen, frameworks.AgentFramework, frameworks.SpringAi, ClaudeCode),
    *(printing.Dspy, printing.Smolagents, printing.Haystack, LiteLlm),
    *(OpenLit, genai.OpenLlmetry, genai.AnthropicSdk, LangfuseOpenAi),
    *(OpenInference, genai.GenAi),
)
# Every span of an export is interpreted, so the other profiles are not asked.
_INTERPRETERS = [kind for kind in PROFILES if kind.interpret is not Profile.interpret]


def profile_of(span: Span) -> Profile:
    return next((each for kind in PROFILES if (each := kind(span)).matches()), Profile(span))


def interpreted(span: Span) -> Span:
    """Fills in the fields of `span` that its attributes and events stand for."""
    read_conventions(span)
    for kind in _INTERPRETERS:
        if (profile := kind(span)).matches():
            profile.interpret()
    return span
