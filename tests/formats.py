"""Each provider's side of its format: what it refuses, and how it streams a reply."""

import hashlib
import itertools
import json
import re
from dataclasses import dataclass

_numbers = itertools.count()


@dataclass
class Say:
    """A reply in whichever format was asked for. `calls` are (name, arguments) pairs."""

    text: str = ""
    calls: tuple = ()
    thinking: str | None = None


def use(name, /, **arguments):
    return Say(calls=[(name, arguments)], thinking="I should use a tool.")


def refusal(message, status=400, **more):
    return status, {"error": {"type": "invalid_request_error", "message": message, **more}}


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _signed(*content):
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


class Chat:
    def fault(self, request):
        owed = set()
        for message in request["messages"]:
            if message["role"] == "tool":
                if message["tool_call_id"] not in owed:
                    return "a tool message answers no call"
                owed.remove(message["tool_call_id"])
            elif owed:
                break
            else:
                owed = {call["id"] for call in message.get("tool_calls", ())}
        return "a tool call has no result" if owed else None

    def stream(self, say, _):
        deltas = [{"role": "assistant"}]
        if say.thinking is not None:
            deltas += [{"reasoning_content": half} for half in _halves(say.thinking)]
        deltas += [{"content": half} for half in _halves(say.text) if half]
        for index, (name, arguments) in enumerate(say.calls):
            first, rest = _halves(json.dumps(arguments))
            start = {
                "id": f"call.{index}",
                "type": "function",
                "function": {"name": name, "arguments": first},
            }
            deltas += [
                {"tool_calls": [{"index": index, **part}]}
                for part in (start, {"function": {"arguments": rest}})
            ]
        choices = [[{"index": 0, "delta": delta}] for delta in deltas]
        choices.append(
            [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if say.calls else "stop"}]
        )
        base = {"id": "c", "object": "chat.completion.chunk", "created": 0, "model": "m"}
        usage = {"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 13}
        usage["prompt_tokens_details"] = {"cached_tokens": 4}
        return [
            *({**base, "choices": c} for c in choices),
            {**base, "choices": [], "usage": usage},
            "[DONE]",
        ]


class Messages:
    def fault(self, request):
        messages, owed, ids = request["messages"], set(), set()
        if messages[0]["role"] != "user" or messages[-1]["role"] != "user":
            return "the conversation must start and end with a user message"
        for at, message in enumerate(messages):
            content = message["content"]
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            if not blocks or any(b["type"] == "text" and not b["text"].strip() for b in blocks):
                return "text content blocks must be non-empty"
            results = [b["tool_use_id"] for b in blocks if b["type"] == "tool_result"]
            if sorted(results) != sorted(owed) or any(
                b["type"] != "tool_result" for b in blocks[: len(owed)]
            ):
                return "each tool_use needs a tool_result at the start of the next message"
            owed = {b["id"] for b in blocks if b["type"] == "tool_use"}
            if owed & ids or not all(re.fullmatch(r"[\w-]+", call_id) for call_id in owed):
                return "tool_use ids must be unique, and of letters, digits, _ and -"
            ids |= owed
            for block in blocks:
                if block["type"] == "thinking" and block["signature"] != self._signature(
                    request, at, block["thinking"]
                ):
                    return "a thinking block is bound to a different conversation"
        return None

    def _signature(self, request, at, thinking):
        prefix = (
            [request.get(key) for key in ("model", "system", "tools")],
            request["messages"][:at],
        )
        return _signed(prefix, thinking)

    def stream(self, say, request):
        blocks = []
        if say.thinking is not None:
            signature = self._signature(request, len(request["messages"]), say.thinking)
            deltas = [
                {"type": "thinking_delta", "thinking": half} for half in _halves(say.thinking)
            ]
            deltas.append({"type": "signature_delta", "signature": signature})
            blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
            blocks.append(({"type": "redacted_thinking", "data": "cmVkYWN0ZWQ="}, []))
        if say.text:
            deltas = [{"type": "text_delta", "text": half} for half in _halves(say.text)]
            blocks.append(({"type": "text", "text": ""}, deltas))
        for name, arguments in say.calls:
            deltas = [
                {"type": "input_json_delta", "partial_json": h}
                for h in _halves(json.dumps(arguments))
            ]
            blocks.append(
                (
                    {
                        "type": "tool_use",
                        "id": f"toolu_{next(_numbers)}",
                        "name": name,
                        "input": {},
                    },
                    deltas,
                )
            )
        usage = {
            "input_tokens": 5,
            "cache_creation_input_tokens": 1,
            "cache_read_input_tokens": 4,
            "output_tokens": 1,
        }
        message = {
            "id": "m",
            "type": "message",
            "role": "assistant",
            "model": "m",
            "content": [],
            "usage": usage,
        }
        events = [{"type": "message_start", "message": message}, {"type": "ping"}]
        for index, (block, deltas) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
            events.append({"type": "content_block_stop", "index": index})
        stop = {"stop_reason": "tool_use" if say.calls else "end_turn"}
        return [
            *events,
            {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 3}},
            {"type": "message_stop"},
        ]


class Responses:
    def fault(self, request):
        items = request["input"]
        calls, outputs = (
            [i["call_id"] for i in items if i.get("type") == kind]
            for kind in ("function_call", "function_call_output")
        )
        if sorted(calls) != sorted(outputs) or request["store"] is not False:
            return "each function call needs one output"
        for before, item, after in zip([{}, *items], items, [*items[1:], {}], strict=False):
            if item.get("type") == "reasoning":
                if item["encrypted_content"] != _signed(request["model"], item["id"]):
                    return "invalid_encrypted_content"
                if after.get("id") != f"after_{item['id']}":
                    return "a reasoning item was provided without its required following item"
            elif (
                item.get("id", "").startswith("after_")
                and item["id"] != f"after_{before.get('id')}"
            ):
                return "an item was provided without its required 'reasoning' item"
        return None

    def stream(self, say, request):
        items = []
        if say.text:
            content = [{"type": "output_text", "text": say.text, "annotations": []}]
            items.append(
                {
                    "type": "message",
                    "role": "assistant",
                    "phase": "final_answer",
                    "content": content,
                }
            )
        for name, arguments in say.calls:
            call = {
                "call_id": f"call_{next(_numbers)}",
                "name": name,
                "arguments": json.dumps(arguments),
            }
            items.append({"type": "function_call", **call})
        items = [{"id": f"item_{next(_numbers)}", "status": "completed", **item} for item in items]
        if say.thinking is not None and items:
            own = f"rs_{next(_numbers)}"
            items[0]["id"] = f"after_{own}"
            items.insert(
                0,
                {
                    "type": "reasoning",
                    "id": own,
                    "summary": [],
                    "encrypted_content": _signed(request["model"], own),
                },
            )
        response = {"id": "r", "object": "response", "created_at": 0, "model": "m", "output": []}
        events = [{"type": "response.created", "response": response}]
        for index, item in enumerate(items):
            at = {"output_index": index}
            begun = {"message": {"content": []}, "reasoning": {"encrypted_content": "partial"}}.get(
                item["type"], {}
            )
            events.append({"type": "response.output_item.added", **at, "item": item | begun})
            if item["type"] == "message":
                at |= {"item_id": item["id"], "content_index": 0}
                events.append(
                    {
                        "type": "response.content_part.added",
                        **at,
                        "part": item["content"][0] | {"text": ""},
                    }
                )
                events += [
                    {"type": "response.output_text.delta", **at, "delta": h, "logprobs": []}
                    for h in _halves(say.text)
                ]
            events.append(
                {"type": "response.output_item.done", "output_index": index, "item": item}
            )
        usage = {
            "input_tokens": 10,
            "output_tokens": 3,
            "input_tokens_details": {"cached_tokens": 4},
        }
        events.append(
            {"type": "response.completed", "response": response | {"output": items, "usage": usage}}
        )
        return [event | {"sequence_number": number} for number, event in enumerate(events)]


FORMATS = {"/v1/chat/completions": Chat(), "/v1/messages": Messages(), "/v1/responses": Responses()}
