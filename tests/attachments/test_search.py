import hashlib
import os
import re
import shutil
import stat
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from turnlog.attachments.search import Hit, SearchIndex, SearchIndexError
from turnlog.errors import InvalidArgumentError

MARK = re.compile(r"\[(Page \d+|Sheet: .+)\]")
FILLER = "The committee met again and talked of other things.\n"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "search ?#%"


@pytest.fixture
def index(folder):
    return SearchIndex(folder)


@pytest.fixture
def write(tmp_path):
    def write(text):
        digest = hashlib.sha256(text.encode()).hexdigest()
        (tmp_path / digest).write_bytes(text.encode())
        return f"sha256:{digest}", tmp_path / digest

    return write


@pytest.fixture
def add(index, write):
    def add(text, mark=None):
        text_id, path = write(text)
        index.add(text_id, path, mark)
        return text_id

    return add


def test_a_hit_has_its_section_and_only_that_sections_text(index, add):
    text = add("Otters\n[Page 1]\nHerons wade.\n[Page 2]\n[Sheet: Sales]\n\nOtters, 12\n", MARK)
    assert index.search([text], "heron", 5) == [Hit(text, "Page 1", "Herons wade.")]
    assert index.search([text], "otters in sales", 5) == [
        Hit(text, "Sheet: Sales", "Otters, 12"),
        Hit(text, "Line 1", "Otters"),
    ]


def test_without_marks_the_place_is_the_lines_of_the_excerpt(index, add):
    lines = [f"entry {n} of the ledger" if n % 7 else "" for n in range(1, 500)]
    text = add("\r\n".join(lines))
    hits = index.search([text], "ledger", 100)
    for hit in hits:
        first, last = map(int, hit.place.removeprefix("Lines ").split("-"))
        assert hit.excerpt == "\n".join(lines[first - 1 : last])
    assert sum(hit.excerpt.count("entry") for hit in hits) == 428
    assert 800 < max(len(hit.excerpt) for hit in hits) <= 1250


def test_one_huge_line_is_indexed_in_little_memory_and_cut_between_words(index, write):
    text, path = write("haystack " * 300_000 + "needle " + "haystack " * 1000)
    tracemalloc.start()
    index.add(text, path, MARK)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    [hit] = index.search([text], "needle", 5)
    assert (hit.place, set(hit.excerpt.split())) == ("Line 1", {"haystack", "needle"})
    assert peak < 1_000_000


@pytest.mark.parametrize(
    ("query", "wanted", "other"),
    [
        ("When does the warranty expire?", "Warranties expired in May.", "When does the bus go?"),
        ("CAFE", "Un café noir", "Un thé"),
        ("strasse lodz", "Die Straße nach Łódź", "Der Weg"),
        ("αθηνα", "Στην Αθήνα", "Στην Πάτρα"),
        ("finance 2024", "\ufb01nance \uff12\uff10\uff12\uff14", "finance"),
        ("किताब", "यह किताब है", "यह कातिब है"),
        ("猫", "我家的猫很可爱。", "我家的狗很可爱。"),
        ("合同", "本合同自签字起生效。", "同学们合唱。"),
        ("公司的收入是多少", "去年收入增长了。", "天气是好的。"),
        ("京都", "来週は京都へ行きます。", "都会の東京へ行きます。"),
        ("ガス", "ｶﾞｽ料金について", "カスタム料金について"),
        ("서울", "서울에서 만나요", "울산에서 만나요"),
        ("물", "물을 마셔요", "차를 마셔요"),
        ("gpu", "新しいGPUを買う", "新しい本を買う"),
        ("INV-7-42", "INV-7-42 INV-8-43", "INV-7-43 INV-8-42"),
        ("to be", "To be, they said", "Be ready to go"),
    ],
)
def test_the_right_text_comes_first(index, add, query, wanted, other):
    assert index.search([add(other), add(wanted)], query, 1)[0].excerpt == wanted


def test_a_word_that_is_rare_across_200_small_files_outweighs_a_common_one(index, add):
    texts = [add(f"Invoice {n}: invoice total, invoice paid.") for n in range(199)]
    texts.append(add("A note about the zeppelin."))
    hits = index.search(texts, "zeppelin invoice", 3)
    assert [hit.text_id for hit in hits] == [texts[199], texts[0], texts[1]]


def test_small_and_large_texts_are_ranked_on_one_scale(index, add):
    large = add(FILLER * 500 + "One walrus.\n" + FILLER * 500)
    often, once = add("Walrus, walrus and walrus."), add("A seal.")
    assert [hit.text_id for hit in index.search([large, once, often], "walrus", 5)] == [
        often,
        large,
    ]


def test_texts_that_were_not_asked_about_change_nothing(index, add):
    mine = [add("apples"), add("pears")]
    before = index.search(mine, "apples pears secret", 9)
    for n in range(5):
        add(f"secret apples {n}")
    assert index.search(mine * 2, "apples pears secret", 9) == before
    assert [hit.excerpt for hit in before] == ["apples", "pears"]
    assert index.search([], "apples", 9) == index.search([add("")], "apples", 9) == []


@given(query=st.text(st.characters()))
@example(query='" OR words: NEAR(a b) NOT * ^x -y {z} \x00 \ud800')
def test_any_query_is_plain_text(index, add, query):
    text = add("The kestrel hovers.")
    assert index.search([text], f"kestrel {query}", 5) == [
        Hit(text, "Line 1", "The kestrel hovers.")
    ]


def test_adding_again_does_not_read_the_text(index, write):
    text, path = write("once")
    index.add(text, path, None)
    path.unlink()
    index.add(text, path, None)
    assert index.search([text], "once", 5) == [Hit(text, "Line 1", "once")]


def test_other_marks_give_other_places(index, add):
    assert index.search([add("[Page 4]\nmoss")], "moss", 1)[0].place == "Lines 1-2"
    assert index.search([add("[Page 4]\nmoss", MARK)], "moss", 1)[0].place == "Page 4"


def rot(file):
    before = file.stat()
    file.write_bytes(file.read_bytes()[:8192].ljust(before.st_size, b"\xff"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "damage",
    [
        os.unlink,
        rot,
        lambda file: os.truncate(file, 5000),
        lambda file: file.write_bytes(file.read_bytes().replace(b"lichen", b"litmus")),
        lambda file: shutil.rmtree(file.parent),
    ],
)
def test_damage_is_a_retryable_error_that_adding_again_mends(index, add, folder, damage):
    text = add("lichen")
    damage(*folder.glob("*.sqlite"))
    with pytest.raises(SearchIndexError) as caught:
        index.search([text], "lichen", 5)
    assert (caught.value.code, caught.value.retryable) == ("SEARCH_NOT_READY", True)
    assert str(folder) not in str(caught.value)
    assert index.search([add("lichen")], "lichen", 5) == [Hit(text, "Line 1", "lichen")]


def test_a_failure_leaves_nothing_half_made(index, write, folder, monkeypatch):
    text, path = write("fern")
    with pytest.raises(SearchIndexError, match="does not match"):
        index.add(text, write("bracken")[1], None)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(SearchIndexError, match="No space left"):
        index.add(text, path, None)
    assert [file.suffix for file in folder.iterdir()] == [".lock"]


def test_an_id_cannot_be_a_path(index):
    with pytest.raises(InvalidArgumentError):
        index.search(["sha256:../log"], "x", 1)


def test_files_are_private_and_a_removed_text_leaves_no_trace(index, add, folder):
    secret, kept = add("xylophone"), add("trombone")
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()} == {0o600}
    index.remove(secret)
    left = b"".join(file.name.encode() + file.read_bytes() for file in folder.iterdir())
    assert b"xylophon" not in left
    assert secret[-64:].encode() not in left
    assert index.search([kept], "trombone", 1) == [Hit(kept, "Line 1", "trombone")]


@pytest.mark.parametrize(
    "pool", [ThreadPoolExecutor, partial(ProcessPoolExecutor, mp_context=get_context("spawn"))]
)
def test_many_can_add_one_text_at_once(index, write, folder, pool):
    text, path = write(FILLER * 5000 + "puffin")
    with pool(3) as workers:
        for done in [workers.submit(index.add, text, path, None) for _ in range(6)]:
            done.result()
    assert len(index.search([text], "puffin", 5)) == 1
    assert sorted(file.suffix for file in folder.iterdir()) == [".lock", ".sqlite"]
