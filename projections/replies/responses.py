"""Read a reply in OpenAI's Responses format."""

from msgspec import Raw

from turnlog.projections.replies.reply import Json, Reply, present, raw_fields, reported_error
from turnlog.sessions.blocks import ProviderBlock, TextBlock, ToolCall
from turnlog.sessions.events import AssistantMessage, Finish
from turnlog.sessions.payloads import to_json, well_formed


class ResponsesReply(Reply):
    format_name = "Responses"

    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []
        self._unfinished: list[str] = []

    def _read(self, document: Json) -> str | None:
        match document.get("type"):
            case "keepalive":
                return None
            case "response.output_text.delta" | "response.refusal.delta":
                self._unfinished.append(document["delta"])
                return self._unfinished[-1]
            case "response.output_item.done":  # Only here is its encrypted reasoning whole.
                self._items.append(document["item"])
                if document["item"]["type"] == "message":
                    self._unfinished = []
            case "response.completed" | "response.incomplete" | "response.failed":
                self._end(document["response"], document["type"].removeprefix("response."))
            case None if "output" in document:
                self._end(document, document.get("status") or "completed")
                return "".join(_text(item) for item in self._items if item["type"] == "message")
        return ""

    def _end(self, response: Json, status: str) -> None:
        if status == "failed":
            raise reported_error(to_json(response.get("error") or "the response failed").decode())
        if not self._items and response.get("output"):
            self._items, self._unfinished = response["output"], []
        if usage := response.get("usage"):
            cached = (usage.get("input_tokens_details") or {}).get("cached_tokens")
            self._count(usage.get("input_tokens"), usage.get("output_tokens"), cached)
        filtered = (response.get("incomplete_details") or {}).get("reason") == "content_filter"
        self.finish = "stop" if status == "completed" else "filtered" if filtered else "length"

    def _assemble(self, finish: Finish) -> AssistantMessage:
        blocks: list[TextBlock | ToolCall | ProviderBlock] = []
        for item in self._items:
            if item["type"] == "message":
                extra = raw_fields(present(item), "type", "role", "content")
                blocks.append(TextBlock(well_formed(_text(item)), extra or None))
            elif item["type"] == "function_call":
                extra = raw_fields(present(item), "type", "call_id", "name", "arguments")
                arguments = item.get("arguments") or ""
                blocks.append(self._call(item.get("call_id"), item.get("name"), arguments, extra))
            else:
                blocks.append(ProviderBlock(Raw(to_json(item))))
        if self._unfinished:
            blocks.append(TextBlock(well_formed("".join(self._unfinished))))
        return AssistantMessage(tuple(blocks), finish, self.usage)


def _text(message: Json) -> str:
    return "".join(part.get("text") or part.get("refusal") or "" for part in message["content"])
