"""The OpenAPI document, made from the routes' own signatures and structs."""

import functools
import inspect
import operator
from typing import Any

import msgspec
from msgspec.structs import fields
from starlette.responses import Response

from turnlog.host.refusals import Problem
from turnlog.host.routes import Route
from turnlog.host.streaming import EVENT_STREAM
from turnlog.release import __version__
from turnlog.sessions.events import EVENT_TYPES, Event

_REPORTED = f"With `Accept: {EVENT_STREAM}`: `progress` events, then the `result` or an `error`."
_BYTES = {"schema": {"type": "string", "format": "binary"}}


def document(routes: list[Route]) -> dict[str, Any]:
    types: list[Any] = []
    slots: list[dict[str, Any]] = []

    def schema(kind: Any) -> dict[str, Any]:
        """Filled in at the end, when all the types can be described together."""
        types.append(kind)
        slots.append({})
        return slots[-1]

    problem = {
        "description": "An error.",
        "content": {"application/json": {"schema": schema(Problem)}},
    }
    known_event = schema(functools.reduce(operator.or_, EVENT_TYPES.values()))
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        summary, _, description = (inspect.getdoc(route.handler) or "").partition("\n\n")
        success: dict[str, Any] = {"description": summary}
        if (gives := route.hints["return"]) is not type(None) and route.status != 204:
            success["content"] = {
                route.gives: {} if gives is Response else {"schema": schema(gives)}
            }
        responses: dict[str, Any] = {str(route.status): success, "default": problem}
        if route.long:
            responses.setdefault("200", {"description": _REPORTED, "content": {}})
            responses["200"]["content"][EVENT_STREAM] = {}
            description = f"{description}\n\n{_REPORTED}".strip()
        operation = paths.setdefault(route.path, {})[route.method.lower()] = {
            "operationId": route.handler.__name__,
            "summary": summary,
            "description": description,
            "parameters": [
                {
                    "name": field.name,
                    "in": "path" if f"{{{field.name}}}" in route.path else "query",
                    "required": field.required,
                    "schema": schema(field.type),
                }
                for field in fields(route.query)
            ],
            "responses": responses,
            "security": [] if route.access == "anyone" else [{"token": []}],
        }
        if "body" in route.hints:
            json = {"schema": schema(route.hints["body"])}
            operation["requestBody"] = {"content": {"application/json": json}}
        elif route.takes:
            operation["requestBody"] = {"content": {route.takes: _BYTES}}
    schemas, components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    for slot, made in zip(slots, schemas, strict=True):
        slot.update(made)
    # A later release may have logged a type that this one does not know.
    components[Event.__name__] = {"anyOf": [known_event, {"type": "object"}]}
    return {
        "openapi": "3.1.0",
        "info": {"title": "turnlog", "version": __version__},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
