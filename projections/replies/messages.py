"""Read a reply in Anthropic's Messages format."""

from collections import defaultdict

from msgspec import Raw

from turnlog.projections.replies.reply import Json, Reply, loads, present, raw_fields
from turnlog.sessions.blocks import ProviderBlock, TextBlock, ToolCall
from turnlog.sessions.events import AssistantMessage, Finish
from turnlog.sessions.payloads import to_json, well_formed

_CUT_SHORT: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "filtered",
}


class MessagesReply(Reply):
    format_name = "Anthropic Messages"

    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, Json] = {}
        self._fragments: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._counts: Json = {}
        self._stop_reason = ""

    def _read(self, document: Json) -> str | None:
        match document.get("type"):
            case "ping":
                return None
            case "message":
                self._blocks = dict(enumerate(document["content"]))
                self._note(document, document)
                self.finish = _CUT_SHORT.get(self._stop_reason, "stop")
                return "".join(b["text"] for b in self._blocks.values() if b["type"] == "text")
            case "message_start":
                self._note(document["message"], document["message"])
            case "content_block_start":
                block = self._blocks[document["index"]] = document["content_block"]
                return block.get("text") or ""
            case "content_block_delta":
                return self._delta(document["index"], document["delta"])
            case "message_delta":
                self._note(document["delta"], document)
            case "message_stop":
                self.finish = _CUT_SHORT.get(self._stop_reason, "stop")
        return ""

    def _delta(self, index: int, delta: Json) -> str:
        block = self._blocks[index]
        if delta.pop("type") == "citations_delta":
            block["citations"] = block.get("citations") or []
            block["citations"].append(delta["citation"])
            return ""
        for field, fragment in delta.items():
            if isinstance(fragment, str):
                self._fragments[index][field].append(fragment)
        return delta.get("text") or ""

    def _note(self, status: Json, counted: Json) -> None:
        self._stop_reason = status.get("stop_reason") or self._stop_reason
        self._counts |= present(counted.get("usage") or {})
        if self._counts:
            # Unlike OpenAI's, its `input_tokens` leaves out what the cache read or wrote.
            kinds = "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"
            fresh, written, cached = (self._counts.get(kind, 0) for kind in kinds)
            self._count(fresh + written + cached, self._counts.get("output_tokens"), cached)

    def _assemble(self, finish: Finish) -> AssistantMessage:
        blocks: list[TextBlock | ToolCall | ProviderBlock] = []
        for index, start in self._blocks.items():
            joined = {
                f: (start.get(f) or "") + "".join(more)
                for f, more in self._fragments[index].items()
            }
            arguments = joined.pop("partial_json", "")
            block = start | joined
            if block["type"] == "tool_use":
                arguments = arguments or to_json(block.get("input") or {}).decode()
                extra = raw_fields(present(block), "type", "id", "name", "input")
                blocks.append(self._call(block.get("id"), block.get("name"), arguments, extra))
            elif block["type"] != "text":
                if arguments and finish == "stop":  # A tool that the provider runs itself.
                    block["input"] = loads(arguments)
                blocks.append(ProviderBlock(Raw(to_json(block))))
            elif block.get("text"):
                extra = raw_fields(present(block), "type", "text")
                blocks.append(TextBlock(well_formed(block["text"]), extra or None))
        return AssistantMessage(tuple(blocks), finish, self.usage)
