"""Routes that take files: in one request, or resumably by tus 1.0."""

from base64 import b64decode
from collections.abc import Iterator
from email.utils import formatdate
from urllib.parse import quote

import msgspec
from starlette.responses import Response
from trio.to_thread import run_sync as in_thread

from turnlog.disk import check_room
from turnlog.errors import (
    BodyTooLargeError,
    InvalidArgumentError,
    UploadConflictError,
)
from turnlog.host.receiving import keep_erasure_out, receiving
from turnlog.host.refusals import TusVersionError, WrongMediaTypeError
from turnlog.host.routes import Call, Routes
from turnlog.host.session_routes import SESSION
from turnlog.session import Session
from turnlog.session.resumable import Resumable, Uploaded, stage
from turnlog.sessions.blocks import Count, Reader

routes = Routes()

TUS = {"tus-resumable": "1.0.0", "tus-version": "1.0.0"}
"""The headers of every response from a tus route."""

_PART = "application/offset+octet-stream"
_UPLOAD = f"{SESSION}/tus/{{upload}}"


@routes.add("POST", f"{SESSION}/uploads", 201, takes="application/octet-stream")
async def upload_file(
    call: Call, id: str, name: str = "", reader: Reader | None = None, as_file: bool = False
) -> Uploaded:
    """Store a file of any type and size, and get a receipt for a message to cite."""
    check_room(call.host.sessions.store.home, int(call.request.headers.get("content-length", 0)))
    return await receiving(call, id, lambda s, chunks: stage(s, chunks, name, reader, as_file))


@routes.add("OPTIONS", f"{SESSION}/tus", 204)
async def describe_tus(call: Call, id: str) -> Response:
    """What this host has of the tus protocol."""
    return Response(None, 204, {"tus-extension": "creation,expiration,termination"})


@routes.add("POST", f"{SESSION}/tus", 201, gives="text/plain")
async def begin_upload(call: Call, id: str) -> Response:
    """Begin a resumable upload of `Upload-Length` bytes, named by `filename` in its metadata."""
    length, metadata = (
        _number(call, "upload-length"),
        call.request.headers.get("upload-metadata", ""),
    )

    def begin(session: Session, _: Iterator[bytes]) -> Resumable:
        keep_erasure_out(session)
        upload = call.host.resumables.create(session.name, _file_name(metadata), length, metadata)
        return upload if length else _finish_now(call, session, upload)

    upload = await receiving(call, id, begin)
    location = f"/api/sessions/{quote(id, safe='')}/tus/{upload.id}"
    return Response(None, 201, {**await in_thread(_progress, call, upload), "location": location})


@routes.add("HEAD", _UPLOAD, gives="text/plain")
async def upload_progress(call: Call, id: str, upload: str) -> Response:
    """How many bytes have arrived, in `Upload-Offset`."""
    _check_version(call)
    return Response(
        None, 200, await in_thread(lambda: _progress(call, call.host.resumables.find(id, upload)))
    )


@routes.add("PATCH", _UPLOAD, 204, takes=_PART)
async def continue_upload(call: Call, id: str, upload: str) -> Response:
    """Send the bytes from `Upload-Offset` on."""
    offset, resumables = _number(call, "upload-offset"), call.host.resumables
    if call.request.headers.get("content-type") != _PART:
        raise WrongMediaTypeError(f"the content type must be {_PART}")

    def write(session: Session, chunks: Iterator[bytes]) -> dict[str, str]:
        found = resumables.find(id, upload)
        if found.done and offset == found.length:
            if any(chunks):
                raise BodyTooLargeError("the upload is complete, and takes no more bytes")
            return _progress(call, found)
        with resumables.held(found):
            resumables.append(found, offset, chunks)
            if resumables.offset(found) == found.length:
                found = _finish(call, session, found)
        return _progress(call, found)

    return Response(None, 204, await receiving(call, id, write, upload))


@routes.add("GET", _UPLOAD)
async def upload_receipt(call: Call, id: str, upload: str) -> Uploaded:
    """The receipt of a resumable upload whose bytes have all arrived."""

    def receipt(session: Session, _: Iterator[bytes]) -> Uploaded:
        found = call.host.resumables.find(id, upload)
        if not found.done and call.host.resumables.offset(found) == found.length:
            found = _finish_now(call, session, found)  # A host stopped just after the last byte.
        if not found.done:
            raise UploadConflictError("the upload is not complete")
        return found.done

    return await receiving(call, id, receipt)


@routes.add("DELETE", _UPLOAD, 204)
async def abandon_upload(call: Call, id: str, upload: str) -> Response:
    """Give up a resumable upload."""
    _check_version(call)
    resumables = call.host.resumables
    await receiving(call, id, lambda *_: resumables.remove(resumables.find(id, upload).id), upload)
    return Response(None, 204)


def _finish_now(call: Call, session: Session, upload: Resumable) -> Resumable:
    with call.host.resumables.held(upload):
        return _finish(call, session, upload)


def _finish(call: Call, session: Session, upload: Resumable) -> Resumable:
    """Hold the upload."""
    keep_erasure_out(session)
    return call.host.resumables.finish(upload, session)


def _progress(call: Call, upload: Resumable) -> dict[str, str]:
    resumables = call.host.resumables
    return {
        "upload-offset": str(resumables.offset(upload)),
        "upload-length": str(upload.length),
        "upload-expires": formatdate(resumables.expires(upload), usegmt=True),
        **({"upload-metadata": upload.metadata} if upload.metadata else {}),
    }


def _check_version(call: Call) -> None:
    if call.request.headers.get("tus-resumable") != TUS["tus-resumable"]:
        raise TusVersionError("send the header Tus-Resumable: 1.0.0")


def _number(call: Call, header: str) -> int:
    _check_version(call)
    try:
        number: int = msgspec.convert(call.request.headers.get(header), Count, strict=False)
    except ValueError as error:
        raise InvalidArgumentError(f"the header {header} must be a number of bytes") from error
    return number


def _file_name(metadata: str) -> str:
    pairs = dict(pair.strip().partition(" ")[::2] for pair in metadata.split(","))
    try:
        return b64decode(pairs.get("filename") or pairs.get("name") or "").decode(errors="replace")
    except ValueError as error:
        raise InvalidArgumentError("the values in Upload-Metadata must be base64") from error
