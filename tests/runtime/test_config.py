import pytest

from tests.samples import pdf
from turnlog import Config, ToolSpec, errors

TOOLS = [ToolSpec(reader, "", {}, reader) for reader in ("search", "code", "handle")]


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "config.toml").write_text(text)
        return Config.load(tmp_path)

    return load


@pytest.mark.parametrize(
    ("text", "reader", "chosen_by"),
    [
        ("", "provider", "automatic"),
        ('policy = "handle"', "handle", "handle"),
        ('policy = "handle"\n[endpoints.default]\npolicy = "classic"', "provider", "classic"),
        (
            '[endpoints.default]\npolicy = "classic"\n[endpoints.e]\npolicy = "handle"',
            "handle",
            "handle",
        ),
        ('[endpoints.other]\npolicy = "handle"', "provider", "automatic"),
        ('policy = "handle"\nroutes = {"*" = "text"}', "text", "route"),
        ('routes = {"*" = "text", "application/*" = "code"}', "code", "route"),
        ('routes = {"application/*" = "code", "application/pdf" = "search"}', "search", "route"),
        (
            'routes = {"application/pdf" = "code"}\n[endpoints.default.routes]\n"*" = "text"',
            "text",
            "route",
        ),
        (
            '[endpoints.default.routes]\n"application/pdf" = "code"\n'
            '[endpoints.e.routes]\n"*" = "text"',
            "text",
            "route",
        ),
        ('routes = {"*" = "code"}\n[endpoints.e.routes]\n"image/*" = "text"', "code", "route"),
        ('legacy_uploads = true\nroutes = {"*" = "code"}', "provider", "legacy"),
        ('legacy_uploads = true\nprofile = "text-only"', "text", "classic"),
    ],
)
def test_precedence(load, store, session, text, reader, chosen_by):
    session.configure(tools=TOOLS, **load(text).reading("e", "openai-chat", "m"))
    session.say("", [store.attach(pdf("one")), store.attach(pdf("two"), reader="handle")])
    session.decide_files()
    decided = [(reading.reader, reading.chosen_by) for reading in session.readings()]
    assert decided == [(reader, chosen_by), ("handle", "user")]


def test_a_configured_size_only_lowers_the_providers_and_a_profile_replaces_it(load):
    def limits(text, model="m"):
        return load(text).reading("", "openai-chat", model)["limits"]

    assert limits("file_bytes = 10").file_bytes == 10
    assert limits("file_bytes = 99_000_000").file_bytes == 50_000_000
    assert limits("[profiles.openai-chat]\nfile_bytes = 99_000_000").file_bytes == 99_000_000
    assert limits("", "gpt-4.1-mini").context_tokens == 1_000_000
    assert (
        limits('[profiles.mine]\nmodels = ["gpt*"]\ncontext_tokens = 5', "gpt-4.1").context_tokens
        == 5
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('policy = "auto"', "policy is 'auto'. Allowed: automatic, classic, handle"),
        ('polcy = "handle"', "polcy is not a setting. Allowed: policy, .*endpoints, profiles"),
        ('[endpoints.a]\nfile_bytes = "1MB"', "endpoints.a.file_bytes is '1MB'. Allowed: a whole"),
        ('[endpoints.a.routes]\n"text/csv" = "excel"', r'routes."text/csv" is .*provider, text'),
        ('routes = {pdf = "text"}', "routes has the key 'pdf'. Allowed: a media type"),
        ("routes = 1", "routes is 1. Allowed: a table"),
        ('profile = "big"', "profile is 'big'. Allowed: .*text-only"),
        ('[profiles.p]\nmedia_types = "image/png"', "profiles.p.media_types .* a list"),
        ('[endpoints]\nmodel = "m"', "endpoints.model is not a table"),
        ('[endpoints.a]\nbase_url = "localhost"', "endpoints.a.base_url: .*http://"),
        ("legacy_uploads = 1", "Allowed: true, false"),
        ("policy = ", "line 1|end of document"),
    ],
)
def test_a_mistake_names_the_key_and_what_is_allowed(load, text, message):
    with pytest.raises(errors.ConfigError, match=message):
        load(text)
