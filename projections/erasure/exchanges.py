"""Trace what is doomed through requests' pieces, and through another program's responses."""

from bisect import bisect_left
from collections.abc import Iterable

from turnlog.projections.erasure.losses import Doomed, Trace
from turnlog.projections.erasure.quotes import Quotes, items_without, reasoning_in, texts_of
from turnlog.projections.erasure.stand_ins import Mentions
from turnlog.projections.recipes import DIGEST_PART, FIRST_PIECE_PART, unpack_piece
from turnlog.projections.recording import recorded
from turnlog.projections.recording.recorded import BODY_PART, Said
from turnlog.projections.references import objects_of
from turnlog.sessions.blocks import Embed
from turnlog.sessions.events import RequestSent, Run
from turnlog.sessions.recorded_events import ItemsAdded
from turnlog.sessions.records import Record


class Exchanges:
    def __init__(self, doomed: Doomed, mentions: Mentions) -> None:
        self._doomed, self._mentions, self._quotes = doomed, mentions, Quotes(doomed.texts)
        self._pieces = 0
        self._lost_pieces: list[int] = []

    def request(self, record: Record, event: RequestSent, found: Trace) -> None:
        lost, named = [], self._new_messages(record) if self._doomed.has(record) else ()
        if named or found.parts or self._doomed.objects or self._quotes:
            for index, packed in enumerate(record.parts[FIRST_PIECE_PART:]):
                if packed and (index in named or self._carries(packed, event.aside, found)):
                    lost.append(FIRST_PIECE_PART + index)
                    self._lost_pieces.append(self._pieces + index)
        self._pieces += len(record.parts) - FIRST_PIECE_PART
        if self._meets_lost(event.recipe):
            lost.insert(0, DIGEST_PART)
            found.requests.append(record.header.request or 0)
        found.drop(record, lost)

    def response(self, record: Record, found: Trace) -> None:
        if (packed := record.parts[BODY_PART]) is None:
            return
        if named := self._doomed.has(record):
            self._doom_all_of(record)
        quoting = self._quotes and self._quotes.found_in(
            "\n".join([recorded.text_of_piece(packed), *reasoning_in(record)]),
            recorded.said_in(record),
        )
        if named or quoting or not self._doomed.objects.isdisjoint(objects_of(record)):
            found.drop(record, [BODY_PART])
        elif found.parts:
            found.replies.append(record.version)

    def items_left(self, record: Record, event: ItemsAdded, found: Trace) -> ItemsAdded:
        if named := self._doomed.has(record):
            self._doom_all_of(record)
        if (
            found.parts
            and not named
            and any(s.role == "assistant" for s in recorded.said_in(record))
        ):
            found.replies.append(record.version)
        return items_without(event, named, self._quotes, self._doomed.objects)

    def _new_messages(self, record: Record) -> set[int]:
        """The pieces that a recorded request adds to the talk: all, if none can be made out."""
        texts = [recorded.text_of_piece(p or b"") for p in record.parts[FIRST_PIECE_PART:]]
        said = [
            [one for one in found if one.role in ("user", "tool", "assistant")]
            for found in recorded.said_by_piece(record)
        ]
        chosen = {index for index, found in enumerate(said) if found}
        if not (chosen or record.erased_by):
            chosen = set(range(len(texts)))
        for index in chosen:
            self._doom(said[index], recorded.files_in(texts[index]))
        return chosen

    def _doom_all_of(self, record: Record) -> None:
        self._doom(recorded.said_in(record), objects_of(record))
        self._doomed.texts |= reasoning_in(record)

    def _doom(self, said: list[Said], objects: list[str]) -> None:
        self._doomed.texts |= texts_of(said)
        self._doomed.objects.update(objects)

    def _carries(self, packed: bytes, is_recorded: bool, found: Trace) -> bool:
        piece = unpack_piece(packed)
        embedded = (segment.object for segment in piece.segments if isinstance(segment, Embed))
        text = recorded.text_of(piece.segments) if is_recorded and self._quotes else ""
        return (
            any(source in found.stand_ins for source in piece.sources)
            or not self._doomed.objects.isdisjoint(embedded)
            or self._meets_lost(piece.runs)
            or self._mentions.digest_in(packed)
            or bool(text and self._quotes.found_in(text, recorded.in_request(text)))
        )

    def _meets_lost(self, runs: Iterable[Run]) -> bool:
        lost = self._lost_pieces
        return any(bisect_left(lost, at) < bisect_left(lost, at + count) for at, count in runs)
