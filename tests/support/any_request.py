"""Hypothesis strategies for valid requests of every API."""

import json
import operator

from hypothesis import strategies as st

KEYED = ("gemini", "bedrock-converse")
_WORDS = [
    "Alpha beta.",
    "Is it so?",
    "Dr. Who",
    "x",
    "你好。",
    "é😀",
    '"q"',
    "{",
    "[1]",
    "```",
    "\\n",
]
_GAPS = [" ", "  ", "\n", "\n\n", "\r\n", "\n \n  ", "\t"]
prose = st.lists(
    st.tuples(st.sampled_from(_WORDS), st.sampled_from(_GAPS)), min_size=1, max_size=6
).map(lambda pairs: "".join(word + gap for word, gap in pairs))
json_values = st.recursive(
    st.one_of(st.none(), st.integers(-5, 5), prose),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abcé"), inner),
    max_leaves=8,
)
json_text = st.builds(
    lambda value, indent, ascii_only: json.dumps(
        {"rows": value, "n": 1}, indent=indent, ensure_ascii=ascii_only
    ),
    json_values,
    st.sampled_from([None, 2]),
    st.booleans(),
)
documents = st.lists(prose, min_size=2, max_size=3).map(
    lambda texts: "\n\n".join(f"[doc {number}]\n{text}" for number, text in enumerate(texts))
)
_ARGUMENTS = st.sampled_from([{}, {"path": "a", "body": "One sentence. " * 12}])
_SCHEMA = {
    "type": "object",
    "properties": {
        "id": {"type": "string", "description": "The id. It is short."},
        "address": {"$ref": "#/$defs/Address"},
    },
    "required": ["id", "address"],
    "additionalProperties": False,
    "$defs": {
        "Address": {
            "type": "object",
            "properties": {"city": {"type": "string"}},
            "required": ["city"],
        }
    },
}
_IMAGE = "data:image/png;base64,AAAA"


@st.composite
def _conversations(draw):
    """Steps of (text, calls), each after a user's text. The last user turn has no step after it."""
    calls = st.lists(st.tuples(_ARGUMENTS, json_text | prose), max_size=2)
    step = st.tuples(st.none() | prose, calls).filter(any)
    rounds = draw(st.lists(st.tuples(prose | documents, step), max_size=2))
    question = draw(st.sampled_from(["", "As JSON: "])) + draw(prose | documents) + "\n\nWhy?"
    after = draw(st.lists(step.filter(lambda step: step[1]), max_size=2))
    turns = [turn for user, step in rounds for turn in (user, step)]
    return [*turns, question, *after]


def _chat(system, turns, image):
    messages = [{"role": "system", "content": system}] if system else []
    for turn in turns:
        if isinstance(turn, str):
            parts = [
                {"type": "text", "text": turn},
                {"type": "image_url", "image_url": {"url": _IMAGE}},
            ]
            messages.append({"role": "user", "content": parts if image else turn})
            continue
        text, calls = turn
        made = [
            {
                "id": f"c{n}",
                "type": "function",
                "function": {"name": "t0", "arguments": json.dumps(a)},
            }
            for n, (a, _) in enumerate(calls)
        ]
        messages.append(
            {"role": "assistant", "content": text} | ({"tool_calls": made} if made else {})
        )
        # Ids repeat from turn to turn, as some servers make them.
        messages += [
            {"role": "tool", "tool_call_id": f"c{n}", "content": result}
            for n, (_, result) in enumerate(calls)
        ]
    return {"messages": messages}


def _responses(system, turns, image):
    items = []
    for at, turn in enumerate(turns):
        if isinstance(turn, str):
            parts = [
                {"type": "input_text", "text": turn},
                {"type": "input_image", "image_url": _IMAGE},
            ]
            items.append({"role": "user", "content": parts if image else turn})
            continue
        text, calls = turn
        items.append({"type": "reasoning", "id": f"rs_{at}", "summary": []})
        if text:
            items.append({"role": "assistant", "content": [{"type": "output_text", "text": text}]})
        for n, (arguments, _) in enumerate(calls):
            call = {"call_id": f"c{at}{n}", "name": "t0", "arguments": json.dumps(arguments)}
            items.append({"type": "function_call", "id": f"fc_{at}{n}", **call})
        for n, (_, result) in enumerate(calls):
            items.append({"type": "function_call_output", "call_id": f"c{at}{n}", "output": result})
    return {"input": items, "conversation": "conv_1"} | ({"instructions": system} if system else {})


def _anthropic(system, turns, image):
    messages = []
    for at, turn in enumerate(turns):
        if isinstance(turn, str):
            text = {"type": "text", "text": turn, "cache_control": {"type": "ephemeral"}}
            parts = [{"type": "image", "source": {"type": "url", "url": _IMAGE}}, text]
            messages.append({"role": "user", "content": parts if image else turn})
            continue
        text, calls = turn
        blocks = [{"type": "thinking", "thinking": "Hm.", "signature": "s"}]
        blocks += [{"type": "text", "text": text}] if text else []
        results = []
        for n, (arguments, result) in enumerate(calls):
            blocks.append({"type": "tool_use", "id": f"c{at}{n}", "name": "t0", "input": arguments})
            content = [{"type": "text", "text": result}] if n else result
            results.append(
                {
                    "type": "tool_result",
                    "tool_use_id": f"c{at}{n}",
                    "content": content,
                    "is_error": image,
                }
            )
        messages.append({"role": "assistant", "content": blocks})
        messages += [{"role": "user", "content": results}] if results else []
    system = {"system": [{"type": "text", "text": system}] if image else system} if system else {}
    return {"messages": messages, "max_tokens": 100, **system}


def _gemini(system, turns, image):
    """With `image`, the calls have ids."""
    contents = []
    for at, turn in enumerate(turns):
        if isinstance(turn, str):
            media = [{"inlineData": {"mime_type": "image/png", "data": "AAAA"}}] * image
            contents.append({"role": "user", "parts": [*media, {"text": turn}]})
            continue
        text, calls = turn
        parts, results = [{"text": "Hm.", "thought": True}] + [{"text": text}] * bool(text), []
        for n, (arguments, result) in enumerate(calls):
            named = {"name": "t0"} | ({"id": f"c{at}{n}"} if image else {})
            signed = {} if n or at < 2 else {"thoughtSignature": "c2ln"}
            parts.append({"functionCall": named | {"args": arguments}} | signed)
            response = json.loads(result) if result.endswith("}") else {"found": result}
            results.append({"functionResponse": named | {"response": response}})
        contents.append({"role": "model", "parts": parts})
        contents += [{"role": "user", "parts": results}] if results else []
    key = "system_instruction" if image else "systemInstruction"
    return {
        "model": "gemini-3-flash",
        "contents": contents,
        "generationConfig": {"seed": 1, "candidateCount": 2},
    } | ({key: {"parts": [{"text": system}]}} if system else {})


def _converse(system, turns, image):
    messages, point = [], {"cachePoint": {"type": "default"}}
    for at, turn in enumerate(turns):
        if isinstance(turn, str):
            file = {"document": {"name": f"d{at}", "format": "pdf", "source": {"bytes": "AAAA"}}}
            blocks = [file, {"text": turn}, point] if image else [{"text": turn}]
            if messages and messages[-1]["role"] == "user":
                blocks = messages.pop()["content"] + blocks
            messages.append({"role": "user", "content": blocks})
            continue
        text, calls = turn
        blocks = [{"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "s"}}}]
        blocks += [{"text": text}] if text else []
        results = []
        for n, (arguments, result) in enumerate(calls):
            named = {"toolUseId": f"c{at}{n}"}
            blocks.append({"toolUse": named | {"name": "t0", "input": arguments}})
            content = {"json": json.loads(result)} if result.endswith("}") else {"text": result}
            status = "error" if image else "success"
            results.append({"toolResult": named | {"content": [content], "status": status}})
        messages.append({"role": "assistant", "content": blocks})
        messages += [{"role": "user", "content": results}] if results else []
    return {"messages": messages} | ({"system": [{"text": system}, point]} if system else {})


def _tools(api, descriptions, choice):
    functions = [{"name": f"t{n}", "description": text} for n, text in enumerate(descriptions)]
    if api == "gemini":
        own = {"type": "OBJECT", "properties": {"id": {"type": "STRING"}}, "required": ["id"]}
        schemas = [
            {"parameters": own | {"propertyOrdering": ["id"]}},
            {"parameters_json_schema": _SCHEMA},
        ]
        config = {"mode": "AUTO" if choice == "auto" else "ANY"}
        config |= {"allowedFunctionNames": ["t0"]} if choice == "t0" else {}
        return {
            "tools": [{"functionDeclarations": list(map(operator.or_, functions, schemas))}],
            "toolConfig": {"functionCallingConfig": config},
        }
    if api == "bedrock-converse":
        tools = [{"toolSpec": {**f, "inputSchema": {"json": _SCHEMA}}} for f in functions]
        choices = {"auto": {"auto": {}}, "required": {"any": {}}, "t0": {"tool": {"name": "t0"}}}
        return {"toolConfig": {"tools": tools, "toolChoice": choices[choice]}}
    if api == "anthropic-messages":
        tools = [{**function, "input_schema": _SCHEMA} for function in functions]
        choices = {"auto": {"type": "auto"}, "required": {"type": "any"}}
        return {"tools": tools, "tool_choice": choices.get(choice, {"type": "tool", "name": "t0"})}
    functions = [{**function, "parameters": _SCHEMA, "strict": True} for function in functions]
    wrap = (lambda f: {"function": f}) if api == "openai-chat" else (lambda f: f)
    return {
        "tools": [{"type": "function", **wrap(function)} for function in functions],
        "tool_choice": {"type": "function", **wrap({"name": "t0"})} if choice == "t0" else choice,
        "parallel_tool_calls": True,
    }


@st.composite
def requests(draw):
    """An API's name and a request for it."""
    builders = {
        "openai-chat": _chat,
        "openai-responses": _responses,
        "anthropic-messages": _anthropic,
        "gemini": _gemini,
        "bedrock-converse": _converse,
    }
    api = draw(st.sampled_from(list(builders)))
    turns = draw(_conversations())
    request = builders[api](draw(st.none() | prose | documents), turns, draw(st.booleans()))
    if descriptions := draw(st.lists(prose, max_size=2)):
        request |= _tools(api, descriptions, draw(st.sampled_from(["auto", "required", "t0"])))
    if api == "openai-chat" and "JSON" in str(turns):
        request["response_format"] = {"type": "json_object"}
    return api, {"model": "m", **request} | ({} if api in KEYED else {"stream": True})
