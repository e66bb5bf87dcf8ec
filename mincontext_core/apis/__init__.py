"""The model APIs. All that is known of one is in its folder, behind `ModelApi`."""

from mincontext_core.apis.anthropic_messages.layout import AnthropicMessages
from mincontext_core.apis.base import ModelApi
from mincontext_core.apis.bedrock_converse.layout import BedrockConverse
from mincontext_core.apis.gemini.layout import Gemini
from mincontext_core.apis.openai_chat.layout import OpenAIChat
from mincontext_core.apis.openai_responses.layout import OpenAIResponses
from mincontext_core.base.records import Api

__all__ = ["APIS", "ModelApi"]

APIS: dict[Api, ModelApi] = {
    api.name: api
    for api in (OpenAIChat(), OpenAIResponses(), AnthropicMessages(), Gemini(), BedrockConverse())
}
