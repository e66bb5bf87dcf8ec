"""A content part of any API, written for one API."""

from dataclasses import dataclass
from typing import Any

from mincontext_core.base.records import Api, Json

TEXT_TYPES = ("text", "input_text", "output_text")
_ANTHROPIC_ONLY = ("thinking", "redacted_thinking", "search_result", "server_tool_use")


@dataclass(frozen=True)
class _Media:
    is_image: bool
    url: str
    """A link or a data URI."""
    detail: str | None = None
    filename: str | None = None


def convert_content(content: Any, api: Api, role: str, lost: list[str]) -> str | list[Json]:
    if not isinstance(content, list):
        return "" if content is None else str(content)
    parts = [_convert(part, api, role, lost) for part in content]
    return [part for part in parts if part]


def _convert(part: Json, api: Api, role: str, lost: list[str]) -> Json | None:
    kind = str(part.get("type"))
    if kind in (*TEXT_TYPES, "refusal"):
        return _text(part.get("text") or part.get("refusal") or "", part, api, role)
    if _is_native(kind, part, api):
        return part
    source = part.get("source")
    if isinstance(source, dict) and source.get("type") == "text":
        return _text(source["data"], {}, api, role)
    if kind == "search_result":
        lost.append("search results became plain text, without their source and title")
        return _text("\n\n".join(block["text"] for block in part["content"]), {}, api, role)
    media = _media(kind, part)
    written = media and _WRITERS[api](media)
    if not written:
        lost.append(f"{kind} parts were left out")
    return written or None


def _text(text: str, part: Json, api: Api, role: str) -> Json | None:
    if api == "openai-responses":
        return {"type": "output_text" if role == "assistant" else "input_text", "text": text}
    if api == "openai-chat":
        return {"type": "text", "text": text}
    marks = {"cache_control": part["cache_control"]} if part.get("cache_control") else {}
    return {"type": "text", "text": text, **marks} if text else None


def _is_native(kind: str, part: Json, api: Api) -> bool:
    if api == "openai-chat":
        return kind in ("image_url", "input_audio", "file")
    if api == "openai-responses":
        return kind in ("input_image", "input_file")
    return kind in ("image", "document", *_ANTHROPIC_ONLY) or kind.endswith("_tool_result")


def _media(kind: str, part: Json) -> _Media | None:
    """None for a file id, which means nothing to another provider."""
    url: str | None = None
    fields = part.get(kind) if kind in ("image_url", "file") else part
    fields = fields if isinstance(fields, dict) else {"url": fields}
    if kind in ("image", "document"):
        source = part["source"]
        inline = source["type"] == "base64"
        url = (
            f"data:{source['media_type']};base64,{source['data']}" if inline else source.get("url")
        )
    elif kind in ("image_url", "input_image", "file", "input_file"):
        url = next(filter(None, map(fields.get, ("url", "image_url", "file_data", "file_url"))), "")
    return (
        _Media("image" in kind, url, fields.get("detail"), fields.get("filename")) if url else None
    )


def _for_chat(media: _Media) -> Json | None:
    if media.is_image:
        detail = {"detail": media.detail} if media.detail else {}
        return {"type": "image_url", "image_url": {"url": media.url, **detail}}
    return {"type": "file", "file": _inline_file(media)} if media.url.startswith("data:") else None


def _for_responses(media: _Media) -> Json:
    if media.is_image:
        return {"type": "input_image", "image_url": media.url, "detail": media.detail or "auto"}
    inline = media.url.startswith("data:")
    return {"type": "input_file", **(_inline_file(media) if inline else {"file_url": media.url})}


def _inline_file(media: _Media) -> Json:
    return {"filename": media.filename or "document.pdf", "file_data": media.url}


def _for_anthropic(media: _Media) -> Json:
    source = {"type": "url", "url": media.url}
    if media.url.startswith("data:"):
        header, _, data = media.url.removeprefix("data:").partition(",")
        source = {"type": "base64", "media_type": header.split(";")[0], "data": data}
    return {"type": "image" if media.is_image else "document", "source": source}


_WRITERS = {
    "openai-chat": _for_chat,
    "openai-responses": _for_responses,
    "anthropic-messages": _for_anthropic,
}
