"""Public files, which are kept beside the checkout and not in it."""

import json
import unicodedata
from pathlib import Path

import pytest

CORPUS = Path(__file__).parents[4] / "shared" / "corpus"

if not CORPUS.is_dir():
    pytest.skip("there is no ../shared/corpus", allow_module_level=True)

ENTRIES = [e for e in json.loads((CORPUS / "manifest.json").read_text()) if e["outcome"] != "image"]


def folded(text):
    return "".join(unicodedata.normalize("NFKC", text).split())


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry["file"])
def test_a_public_file_gives_its_text_or_the_reason(entry, text_of, failure_of):
    content = (CORPUS / entry["file"]).read_bytes()
    if entry["outcome"] == "text":
        text = folded(text_of(content, entry["file"]))
        expected = entry["must_contain"] + entry.get("should_contain", [])
        assert [words for words in expected if folded(words) not in text] == []
    else:
        assert failure_of(content, entry["file"]).reason == entry["outcome"]
