"""The configuration file: how files are read, globally and for each endpoint."""

import os
import re
import tomllib
import typing
from collections.abc import Iterator
from datetime import timedelta
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, fields, replace

from turnlog.errors import ConfigError
from turnlog.runtime.model import Model
from turnlog.runtime.providers import APIS
from turnlog.sessions.blocks import NonEmpty, Reader
from turnlog.sessions.endpoints import without_credentials
from turnlog.sessions.events import Provider
from turnlog.sessions.readings import Limits, Policy, Positive

_S = TypeVar("_S", bound=Struct)
_ROUTE = re.compile(r"\*|[a-z0-9.+-]+/(\*|[a-z0-9.+_-]+)")


class Section(Struct, frozen=True):
    """What may be set globally, for the default endpoint, and for a named one."""

    policy: Policy | None = None
    legacy_uploads: bool | None = None
    routes: dict[str, Reader] = {}
    file_bytes: Positive | None = None
    text_tokens: Positive | None = None
    context_tokens: Positive | None = None
    profile: NonEmpty | None = None


class _Top(Section, frozen=True):
    retention_days: Annotated[int, Meta(ge=1, le=365_000)] | None = None


class Endpoint(Section, frozen=True):
    base_url: NonEmpty | None = None
    model: NonEmpty | None = None
    provider: Provider | None = None
    api_key_env: NonEmpty | None = None
    options: dict[str, Any] = {}

    def api_key(self) -> str | None:
        """None where the provider's usual variable applies."""
        if self.api_key_env and self.api_key_env not in os.environ:
            raise ConfigError(f"this endpoint's key is in {self.api_key_env}, which is not set")
        return os.environ[self.api_key_env] if self.api_key_env else None


class Profile(Limits, frozen=True):
    models: tuple[str, ...] = ()


class Config(Struct, frozen=True):
    everywhere: Section
    endpoints: dict[str, Endpoint]
    profiles: dict[str, Profile]
    retention: timedelta | None = None

    @classmethod
    def load(cls, home: Path, path: str | os.PathLike[str] | None = None) -> "Config":
        """From `path`, else TURNLOG_CONFIG, else the home's config.toml if there is one."""
        if not (given := path or os.environ.get("TURNLOG_CONFIG")):
            given = home / "config.toml"
            if not given.exists():
                return _built_in()
        try:
            return _parse(tomllib.loads(Path(given).read_text(encoding="utf-8-sig")))
        except OSError as error:
            raise ConfigError(f"cannot read {given}: {error.strerror}") from error
        except ValueError as error:
            raise ConfigError(f"{given}: {error}") from error

    def endpoint(self, name: str) -> Endpoint:
        if name not in self.endpoints:
            known = ", ".join(self.endpoints) or "none"
            raise ConfigError(f"there is no endpoint {name!r}. The configuration names: {known}")
        return self.endpoints[name]

    def model(self, choice: str, like: Model) -> Model:
        """An endpoint's name, `provider:name`, or the name of another model where `like` is."""
        if endpoint := self.endpoints.get(choice):
            return Model(
                endpoint.model or like.name,
                endpoint.base_url,
                provider=endpoint.provider or "openai-chat",
                api_key=endpoint.api_key(),
                options=endpoint.options,
                timeout=like.timeout,
                retries=like.retries,
                endpoint=choice,
            )
        provider, _, name = choice.partition(":")
        if (known := next((known for known in APIS if known == provider), None)) is None:
            return like.varied(choice, like.provider)
        return like.varied(name or APIS[known].default_model, known)

    def endpoint_at(self, base_url: str, model: str) -> str:
        """The name of the first endpoint with this address, and this model or none."""
        matching = (
            name
            for name, endpoint in self.endpoints.items()
            if endpoint.base_url and without_credentials(endpoint.base_url) == base_url
            if not model or endpoint.model in (None, model)
        )
        return next(matching, "")

    def reading(self, endpoint: str, provider: Provider, model: str) -> dict[str, Any]:
        """The fields of `Settings` that say how files are read."""
        names = [name for name in dict.fromkeys([endpoint, "default"]) if name in self.endpoints]
        sections: list[Section] = [*(self.endpoints[name] for name in names), self.everywhere]

        def first(key: str) -> Any:
            return next((v for s in sections if (v := getattr(s, key)) is not None), None)

        by_model = (
            n for n, p in self.profiles.items() if any(fnmatchcase(model, m) for m in p.models)
        )
        profile = asdict(self.profiles[first("profile") or next(by_model, provider)])
        del profile["models"]
        limits = Limits(**profile)
        return {
            "policy": first("policy") or "automatic",
            "legacy_uploads": bool(first("legacy_uploads")),
            "routes": tuple(section.routes for section in sections if section.routes),
            "limits": replace(
                limits,
                # Asking for more would not make the provider take it.
                file_bytes=min(limits.file_bytes, first("file_bytes") or limits.file_bytes),
                text_tokens=first("text_tokens") or limits.text_tokens,
                context_tokens=first("context_tokens") or limits.context_tokens,
            ),
        }


@cache
def _built_in() -> Config:
    return _parse({})


def _parse(table: dict[str, Any]) -> Config:
    shipped = tomllib.loads(Path(__file__).with_name("profiles.toml").read_text())["profiles"]
    endpoints, own = dict(_tables(table, "endpoints")), dict(_tables(table, "profiles"))
    merged = {name: shipped.get(name, {}) | own.get(name, {}) for name in [*own, *shipped]}
    config = Config(
        top := _section(table, _Top, "", also=["endpoints", "profiles"]),
        {name: _section(keys, Endpoint, f"endpoints.{name}.") for name, keys in endpoints.items()},
        {name: _section(keys, Profile, f"profiles.{name}.") for name, keys in merged.items()},
        timedelta(days=top.retention_days) if top.retention_days else None,
    )
    named = {f"endpoints.{name}.": section for name, section in config.endpoints.items()}
    for at, section in {"": config.everywhere, **named}.items():
        if section.profile and section.profile not in config.profiles:
            raise ValueError(f"{at}profile is {section.profile!r}. Allowed: {', '.join(merged)}")
        for key in section.routes:
            if not _ROUTE.fullmatch(key):
                allowed = 'a media type in lower case, such as "text/csv", or "text/*", or "*"'
                raise ValueError(f"{at}routes has the key {key!r}. Allowed: {allowed}")
    for at, endpoint in named.items():
        try:
            without_credentials(endpoint.base_url or "http://any")
        except ValueError as error:
            raise ValueError(f"{at}base_url: {error}") from error
    return config


def _tables(table: dict[str, Any], key: str) -> Iterator[tuple[str, dict[str, Any]]]:
    tables = table.get(key, {})
    for name, keys in tables.items() if isinstance(tables, dict) else [("NAME", None)]:
        if not isinstance(keys, dict):
            raise ValueError(f"{key}.{name} is not a table. Allowed: sections such as [{key}.NAME]")
        yield name, keys


def _section(table: dict[str, Any], kind: type[_S], at: str, also: list[str] | None = None) -> _S:
    """Checked key by key, because msgspec would not say which values or keys are allowed."""
    types = {field.name: field.type for field in fields(kind)}
    table = {key: value for key, value in table.items() if key not in (also or ())}
    for key, value in table.items():
        if key not in types:
            raise ValueError(
                f"{at}{key} is not a setting. Allowed: {', '.join([*types, *(also or ())])}"
            )
        checks = [(key, value, types[key])]
        if key == "routes" and isinstance(value, dict):
            checks = [(f'routes."{route}"', reader, Reader) for route, reader in value.items()]
        for name, given, wanted in checks:
            try:
                msgspec.convert(given, wanted)
            except msgspec.ValidationError:
                raise ValueError(f"{at}{name} is {given!r}. Allowed: {_allowed(wanted)}") from None
    return msgspec.convert(table, kind)


def _allowed(wanted: Any) -> str:
    origin, arguments = typing.get_origin(wanted), typing.get_args(wanted)
    if origin is Literal:
        return ", ".join(arguments)
    words = {
        bool: "true, false",
        int: "a whole number above 0",
        str: "text in quotes",
        tuple: "a list of texts in quotes",
        dict: "a table",
    }
    return words.get(origin or wanted) or _allowed(arguments[0])
