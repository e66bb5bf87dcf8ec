"""A provider's prompt cache, which follows the marks as Claude's and GPT's do."""

import json
import threading

_MARKS = ("cache_control", "prompt_cache_breakpoint")
LEAST_TOKENS = 1024


def unmarked(value):
    """As the model reads it: with no marks, and a lone marked text as the string that it was."""
    if isinstance(value, dict):
        return {key: unmarked(each) for key, each in value.items() if key not in _MARKS}
    if not isinstance(value, list):
        return value
    items = [unmarked(each) for each in value if not _is_point(each)]
    is_marked_text = len(value) == 1 and _is_marked(value[0]) and set(items[0]) == {"type", "text"}
    return items[0]["text"] if is_marked_text else items


def marks_in(request):
    return sum(_is_point(block) or _is_marked(block) for block in blocks_of(request))


def blocks_of(request):
    turns = request.get("messages") or request.get("input") or []
    turns = turns if isinstance(turns, list) else [{"content": turns}]
    contents = [turn.get("content") or turn.get("output") for turn in turns]
    for content in (request.get("tools"), request.get("system"), *contents):
        yield from [{"text": content}] if isinstance(content, str) else content or ()


def _is_point(block):
    return isinstance(block, dict) and "cachePoint" in block


def _is_marked(block):
    return isinstance(block, dict) and any(mark in block for mark in _MARKS)


class PromptCache:
    def __init__(self):
        self.plain = self.written = self.read = 0
        self._entries, self._lock = set(), threading.Lock()

    def bill(self, request):
        """Returns the entries to `keep` once the reply has begun."""
        prefix, marked = "", []
        for block in blocks_of(request):
            if not _is_point(block):
                prefix += block.get("text") or json.dumps(unmarked(block))
            if (_is_point(block) or _is_marked(block)) and len(prefix) // 4 >= LEAST_TOKENS:
                marked.append(prefix)
        mode = request.get("prompt_cache_options", {}).get("mode")
        if str(request.get("model")).startswith("gpt-6") and mode != "explicit":
            marked.append(prefix)
        with self._lock:
            read = max((len(each) for each in marked if each in self._entries), default=0)
            written = max(map(len, marked), default=0) - read
            self.read += read // 4
            self.written += written // 4
            self.plain += (len(prefix) - read - written) // 4
        return marked

    def keep(self, entries):
        with self._lock:
            self._entries.update(entries)

    @property
    def cost(self):
        """In plain tokens."""
        return self.plain + 1.25 * self.written + 0.1 * self.read
