"""What a provider's refusal is about. They give no codes for this, so it goes by their words."""

import re
from base64 import b64decode
from hashlib import sha256
from typing import Any, Literal

import msgspec

from turnlog.errors import ProviderError

Fault = Literal["overflow", "size", "reasoning", "alternation", "attachment"]

REFUSALS = (400, 415, 422)

_MEDIA = r"(\b(images?|pdfs?|documents?|files?|media|vision|multimodal|mmproj)\b|image_url)"
_UNUSABLE = (
    r"(support|invalid|not valid|corrupt|decod|pars|could not process|failed to (load|process)"
    r"|password|encrypt|exceed|too (large|many)|maximum|unknown variant)"
)

SIGNS: dict[Fault, str] = {
    "overflow": r"prompt is too long|maximum context length|exceeds the context window"
    r"|context_length_exceeded|exceed_context_size|exceed context limit|context size",
    "size": r"request_too_large|(request|payload|entity|body) (entity )?(is )?too large"
    r"|total (image|file) size|too (much media|many (images|files|pages))|at most \d+ image",
    "reasoning": r"bound to a different conversation|invalid .?signature|invalid_encrypted_content"
    r"|thinking.{0,40}cannot be modified|required .reasoning. item|required following item",
    "alternation": r"must alternate|role .user. after role .tool.|successive user",
    "attachment": rf"{_MEDIA}.{{0,200}}{_UNUSABLE}|{_UNUSABLE}.{{0,200}}{_MEDIA}"
    r"|unsupported content",
}

_PLACE = re.compile(r"\b(?:messages|input)(?:\.\d+|\[\d+\])(?:\.content|\.output|\.\d+|\[\d+\])+")


def diagnose(error: ProviderError) -> Fault | None:
    """None for what no change to the request would mend, such as an outage or a bad key."""
    if error.status == 413:
        return "size"
    # llama.cpp refuses a file with a 500, and some servers refuse anything inside a 200.
    if error.status not in (*REFUSALS, 500, None) or not error.body:
        return None
    # The type of every OpenAI and Anthropic refusal has the word "invalid" in it.
    said = error.body[:4000].replace("invalid_request_error", "")
    fault = next((f for f, signs in SIGNS.items() if re.search(signs, said, re.I | re.S)), None)
    # In a refusal, as against what may be an outage, it is enough that files are mentioned.
    mentioned = error.status in REFUSALS and re.search(_MEDIA, said, re.I)
    return fault or ("attachment" if mentioned else None)


def pointed_at(error: ProviderError, body: bytes) -> set[str]:
    """The ids of the objects at the place in the body that the error names, if it names one."""
    if not (place := _PLACE.search(error.body)):
        return set()
    value = msgspec.json.decode(body)
    try:
        for step in re.findall(r"\w+", place[0]):
            value = value[int(step) if step.isdigit() else step]
    except (LookupError, TypeError):
        return set()
    return _objects_in(value)


def _objects_in(value: Any, key: str = "") -> set[str]:
    match value:
        case dict():
            return {found for name, item in value.items() for found in _objects_in(item, name)}
        case list():
            return {found for item in value for found in _objects_in(item)}
        case str() if key in ("data", "url", "image_url", "file_data"):
            try:
                return {f"sha256:{sha256(b64decode(value.rpartition(',')[2])).hexdigest()}"}
            except ValueError:
                return set()
    return set()
