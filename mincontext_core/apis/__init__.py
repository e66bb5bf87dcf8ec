"""The three model APIs: where a request's units are, and what keeps a smaller request valid."""

from mincontext_core.apis.anthropic import AnthropicMessages
from mincontext_core.apis.base import ModelApi
from mincontext_core.apis.chat import OpenAIChat
from mincontext_core.apis.responses import OpenAIResponses
from mincontext_core.base.records import Api

__all__ = ["APIS", "ModelApi"]

APIS: dict[Api, ModelApi] = {
    api.name: api for api in (OpenAIChat(), OpenAIResponses(), AnthropicMessages())
}
