"""Chat Completions, to and from the common form."""

from mincontext_core.apis.anthropic_messages.conversion import MessagesConverter
from mincontext_core.apis.converter import Converter, Media
from mincontext_core.apis.openai_chat.wire import with_accepted_limit
from mincontext_core.base.records import Json

BOTH_OPENAI = ("temperature", "top_p", "top_logprobs", "moderation")
_ONLY_CHAT = (
    *("max_tokens", "max_completion_tokens", "stop"),
    *("response_format", "reasoning_effort", "verbosity"),
)


class ChatConverter(Converter):
    keeps: tuple[str, ...] = ("name",)

    def read(self, request: Json, lost: list[str]) -> list[Json]:
        # Gateways also take a system field and tool blocks, as Anthropic writes them.
        return MessagesConverter().read(request, lost)

    def write(self, turns: list[Json], lost: list[str]) -> Json:
        messages: list[Json] = []
        attachments: list[Json] = []
        for turn, following in zip(turns, [*turns[1:], {}], strict=False):
            content = turn["content"]
            if turn["role"] == "tool" and isinstance(content, list):
                attachments += [part for part in content if part["type"] != "text"]
                content = [part for part in content if part["type"] == "text"]
            message = {key: value for key, value in turn.items() if key != "is_error"}
            # Many local servers take a list of parts only from the user.
            if isinstance(content, list) and [part["type"] for part in content] == ["text"]:
                content = content[0]["text"]
            if turn.get("tool_calls"):
                messages.append({**message, "content": content or None})
            elif content != [] or turn["role"] == "tool":
                messages.append({**message, "content": content or ""})
            if attachments and following.get("role") != "tool":
                lost.append("images and files in tool results were moved to a user message")
                messages.append({"role": "user", "content": attachments})
                attachments = []
        return {"messages": messages}

    def owns(self, part: Json) -> bool:
        return part.get("type") in ("image_url", "input_audio", "file")

    def read_part(self, part: Json, lost: list[str]) -> Media | None:
        fields = part.get(part["type"])
        return media_in(part, fields if isinstance(fields, dict) else {"url": fields})

    def write_text(self, text: str, part: Json, role: str) -> Json:
        return {"type": "text", "text": text}

    def write_media(self, media: Media) -> Json | None:
        if media.is_image:
            detail = {"detail": media.detail} if media.detail else {}
            return {"type": "image_url", "image_url": {"url": media.url, **detail}}
        return {"type": "file", "file": inline_file(media)} if media.inline else None

    def read_settings(self, settings: Json) -> Json:
        return settings

    def place(self, request: Json, name: str, value: object) -> bool:
        if known := name in (*BOTH_OPENAI, *_ONLY_CHAT):
            request[name] = value
        return known

    def write_tool(self, about: Json, schema: Json | None, strict: bool | None) -> Json:
        return {"type": "function", "function": about | given(parameters=schema, strict=strict)}

    def write_choice(self, mode: str | None, name: str | None, parallel: bool | None) -> Json:
        choice = {"type": "function", "function": {"name": name}} if name else mode
        return given(tool_choice=choice, parallel_tool_calls=parallel)

    def finish(self, request: Json, lost: list[str]) -> Json:
        return with_accepted_limit(request)


def given(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def media_in(part: Json, fields: Json) -> Media | None:
    url = next(filter(None, map(fields.get, ("url", "image_url", "file_data", "file_url"))), None)
    is_image = "image" in part["type"]
    return Media(is_image, url, fields.get("detail"), fields.get("filename")) if url else None


def inline_file(media: Media) -> Json:
    return {"filename": media.filename or "document.pdf", "file_data": media.url}
