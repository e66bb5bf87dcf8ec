"""A strict fake model on loopback, which speaks every API.

    with ModelServer(fails_with("a sentence", "another")) as model:
        cli("reduce", "trace.json", "-p", "contains:cancelled", "--base-url", model.base_url)

A behaviour is a function of the request and a repeatable random number. It returns the reply's
text, or `Call(name, arguments)`, or `Status(code, ...)` for an HTTP error.
"""

import json
import random
import re
import threading
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from tests.support.prompt_cache import PromptCache, unmarked
from tests.support.strict_api import misplaced, violation

FAILURE = "I have cancelled it."
SUCCESS = "It is on its way."
SIGNATURE = "c2lnbmVk"
_VERTEX = r"/v1(?:beta1)?/projects/[^/]+/locations/[^/]+/publishers"
_ROUTES = {
    "(?:/openai)?/v1/chat/completions": "openai-chat",
    "/v1/responses": "openai-responses",
    "(?:/anthropic|/v1/projects/.*/invoke)?/v1/messages": "anthropic-messages",
    "/model/([^/]+)/invoke": "anthropic-messages",
    _VERTEX + "/anthropic/models/([^/]+):rawPredict": "anthropic-messages",
    "/v1(?:beta)?/models/([^/]+):generateContent": "gemini",
    _VERTEX + "/google/models/([^/]+):generateContent": "gemini",
    "(?:/v1)?/model/([^/]+)/converse": "bedrock-converse",
}


@dataclass
class Call:
    name: str
    arguments: dict = field(default_factory=dict)


@dataclass
class Cut:
    """A reply that hit the token limit, or that ended as the server's own word says."""

    text: str
    ending: str | None = None


@dataclass
class Raw:
    """A response's body, sent as it is."""

    body: object
    code: int = 200


@dataclass
class Status:
    code: int
    message: str = "error"
    type: str = "error"
    headers: dict = field(default_factory=dict)


def prompt_of(request):
    keys = ("system", "instructions", "messages", "input", "tools")
    others = ("systemInstruction", "system_instruction", "contents", "toolConfig")
    prompt = [*map(request.get, keys), *filter(None, map(request.get, others))]
    return json.dumps(unmarked(prompt), ensure_ascii=False)


def fails_with(*causes, rate=1.0, otherwise=0.0, reply=FAILURE):
    """Gives `reply` at `rate` if the prompt holds all `causes`."""

    def behave(request, draw):
        prompt = prompt_of(request)
        return (
            reply if draw < (rate if all(c in prompt for c in causes) else otherwise) else SUCCESS
        )

    return behave


class ModelServer(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 256
    strict = True
    routes = _ROUTES

    def __init__(self, behave, *, max_n=1, ignores_n=False, seed=0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.behave, self.max_n, self.ignores_n, self.seed = behave, max_n, ignores_n, seed
        self.requests, self.headers, self.invalid = [], [], []
        self.samples, self.posts = 0, []
        """`posts` are the path, the headers and the bytes of each request, on any route."""
        self.closing = threading.Event()
        """A behaviour that hangs waits for this."""
        self.cache = PromptCache()
        self._draws, self._lock = Counter(), threading.Lock()

    @property
    def root(self):
        return f"http://127.0.0.1:{self.server_port}"

    @property
    def base_url(self):
        return f"{self.root}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def start_over(self):
        """The next client gets the replies that the first one did."""
        self.requests.clear()
        self._draws.clear()

    def told(self):
        """The headers of a reply."""
        return {}

    def handle_error(self, request, client_address):
        """Clients that time out or are killed hang up."""

    def answer(self, api, request, headers):
        prompt, count = prompt_of(request), 1 if self.ignores_n else request.get("n", 1)
        with self._lock:
            self.requests.append(request)
            self.headers.append(headers)
            if count > self.max_n:
                return Status(400, f"n must be at most {self.max_n}", "invalid_request_error")
            if self.strict and (problem := violation(api, request)):
                self.invalid.append(problem)
                return Status(400, problem, "invalid_request_error")
            first = 0 if "seed" in request else self._draws[prompt]
            self._draws[prompt] += count
        draws = [
            random.Random(f"{self.seed}/{first + i}/{prompt!a}").random() for i in range(count)
        ]
        entries = self.cache.bill(request)
        replies = [self.behave(request, draw) for draw in draws]
        if error := next((reply for reply in replies if isinstance(reply, Status | Raw)), None):
            return error
        self.cache.keep(entries)
        with self._lock:
            self.samples += count
        return _BODIES[api](replies, len(prompt) // 4, str(request.get("model")))

    def route(self, path, headers, content):
        """A model that the path names is put into the request, where behaviours look for it."""
        self.posts.append((path, headers, content))
        request = json.loads(content)
        for pattern, api in self.routes.items():
            if match := re.fullmatch(pattern, path.partition("?")[0]):
                if self.strict and (problem := misplaced(api, request, bool(match.groups()))):
                    self.invalid.append(problem)
                    return Status(400, problem, "invalid_request_error")
                named = {"model": unquote(match[1])} if match.groups() else {}
                return self.answer(api, named | request, headers)
        return Status(404, "no such route")


def _text(reply):
    return getattr(reply, "text", reply)


def _ending(reply, whole, called, cut):
    if isinstance(reply, Cut):
        return reply.ending or cut
    return called if isinstance(reply, Call) else whole


def _chat(replies, tokens, model):
    def choice(index, reply):
        message = {
            "role": "assistant",
            "content": None if isinstance(reply, Call) else _text(reply),
        }
        reason = _ending(reply, "stop", "tool_calls", "length")
        if isinstance(reply, Call):
            function = {"name": reply.name, "arguments": json.dumps(reply.arguments)}
            message["tool_calls"] = [{"id": "call_1", "type": "function", "function": function}]
            if model.startswith("gemini"):
                message["tool_calls"][0]["extra_content"] = {
                    "google": {"thought_signature": SIGNATURE}
                }
        return {"index": index, "finish_reason": reason, "message": message}

    output = 5 * len(replies)
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 0,
        "model": "fake",
        "choices": [choice(index, reply) for index, reply in enumerate(replies)],
        "usage": {
            "prompt_tokens": tokens,
            "completion_tokens": output,
            "total_tokens": tokens + output,
        },
    }


def _response(replies, tokens, model):
    [reply] = replies
    item = {"type": "message", "content": [{"type": "output_text", "text": _text(reply)}]}
    if isinstance(reply, Call):
        arguments = json.dumps(reply.arguments)
        item = {"type": "function_call", "call_id": "c", "name": reply.name, "arguments": arguments}
    reason = _ending(reply, None, None, "max_output_tokens")
    return {
        "id": "resp_1",
        "output": [{"type": "reasoning", "summary": []}, item],
        "incomplete_details": {"reason": reason} if reason else None,
        "usage": {"input_tokens": tokens, "output_tokens": 5},
    }


def _message(replies, tokens, model):
    [reply] = replies
    block = {"type": "text", "text": _text(reply)}
    if isinstance(reply, Call):
        block = {"type": "tool_use", "id": "toolu_1", "name": reply.name, "input": reply.arguments}
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "content": [block],
        "stop_reason": _ending(reply, "end_turn", "tool_use", "max_tokens"),
        "usage": {"input_tokens": tokens - 1, "cache_read_input_tokens": 1, "output_tokens": 5},
    }


def _candidates(replies, tokens, model):
    [reply] = replies
    part = {"text": _text(reply)}
    if isinstance(reply, Call):
        call = {"name": reply.name, "args": reply.arguments}
        part = {"functionCall": call, "thoughtSignature": SIGNATURE}
    content = {"role": "model", "parts": [{"text": "Let me see.", "thought": True}, part]}
    counts = {"promptTokenCount": tokens, "candidatesTokenCount": 2, "thoughtsTokenCount": 3}
    return {
        "candidates": [
            {"content": content, "finishReason": _ending(reply, "STOP", "STOP", "MAX_TOKENS")}
        ],
        "usageMetadata": counts | {"totalTokenCount": tokens + 5},
    }


def _converse(replies, tokens, model):
    [reply] = replies
    block = {"text": _text(reply)}
    if isinstance(reply, Call):
        block = {
            "toolUse": {"toolUseId": "tooluse_1", "name": reply.name, "input": reply.arguments}
        }
    counts = {"inputTokens": tokens - 1, "cacheReadInputTokens": 1, "outputTokens": 5}
    return {
        "output": {"message": {"role": "assistant", "content": [block]}},
        "stopReason": _ending(reply, "end_turn", "tool_use", "max_tokens"),
        "usage": counts | {"totalTokens": tokens + 5},
        "metrics": {"latencyMs": 1},
    }


_BODIES = {
    "openai-chat": _chat,
    "openai-responses": _response,
    "anthropic-messages": _message,
    "gemini": _candidates,
    "bedrock-converse": _converse,
}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = self.server.route(self.path, headers, content)
        status = answer if isinstance(answer, Status) else Status(200, headers=self.server.told())
        if status is answer:
            answer = {"error": {"message": status.message, "type": status.type}}
        elif isinstance(answer, Raw):
            status, answer = Status(answer.code), answer.body
        body = json.dumps(answer).encode()
        self.send_response(status.code)
        for name, value in {"Content-Type": "application/json", **status.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
