"""OpenAI's Responses, with nothing stored at the provider."""

from turnlog.projections.recipes import Quote
from turnlog.projections.seen import Document, Media, Seen
from turnlog.projections.wire import format as json
from turnlog.projections.wire.format import Json, Wire, encode
from turnlog.sessions.blocks import ProviderBlock, TextBlock, ToolCall
from turnlog.sessions.events import AssistantMessage, Settings, ToolResult


def _head(settings: Settings) -> Json:
    system: Json = [b',"instructions":', json.quoted(settings.system)]
    return [
        json.opening(settings, stream=True, store=False),
        # Strict schemas allow no optional parameter.
        *json.tools(settings, b'{"type":"function",', b"parameters", b',"strict":false}'),
        *(system if settings.system else ()),
        b',"input":[',
    ]


def _message(seen: Seen, _first: bool, _last: bool) -> Json:
    if isinstance(said := seen.message, AssistantMessage):
        return json.commas(map(_item, said.blocks))
    start = b'{"role":"user","content":'
    if isinstance(said, ToolResult):
        start = b'{"type":"function_call_output","call_id":%b,"output":' % encode(said.call_id)
    return [start, *json.content(seen.parts, b"input_text", _media), b"}"]


def _item(block: TextBlock | ToolCall | ProviderBlock) -> Json:
    match block:
        case ProviderBlock():
            return [Quote(bytes(block.data))]
        case ToolCall():
            start = b'{"type":"function_call","call_id":%b,"name":%b,"arguments":'
            return [
                start % (encode(block.id), encode(block.name)),
                json.quoted(json.arguments(block)),
                *json.extra(block.extra, "type", "call_id", "name", "arguments"),
                b"}",
            ]
    text: Json = [json.quoted(block.text)]
    if block.extra and "id" in block.extra:  # It goes back as the output item that it was.
        text = [b'[{"type":"output_text","text":', *text, b',"annotations":[]}]']
    extra = json.extra(block.extra, "type", "role", "content")
    return [b'{"type":"message","role":"assistant","content":', *text, *extra, b"}"]


def _media(media: Media) -> Json:
    if isinstance(media, Document):
        start = b'{"type":"input_file","filename":%b,"file_data":' % encode(media.name)
        return [start, *json.data_url(media), b"}"]
    return [b'{"type":"input_image","detail":"auto","image_url":', *json.data_url(media), b"}"]


WIRE = Wire("openai-responses/1", "/responses", _head, _message)
