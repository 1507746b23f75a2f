"""Proofs, holds, collection and erasure, with several homes on one database and one bucket."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from tests.independent_verifier import verify_home
from turnlog import Store, errors

MARKER = b"zq7marker9xk"
FILE = MARKER * 9


def tell(store, name="s", content=FILE):
    session = store.session(name)
    session.configure(model="m")
    text = content[:12].decode()
    session.say(text, [store.attach(content, f"{text}.txt")])
    return session.log_request()


def use(store, name="s"):
    """Fill the home's cache, links and index."""
    session = store.session(name)
    session.snapshot()
    store.attachments()
    return [session.path(block) for block in session.files().values()]


def test_proofs_and_copies_cross_homes(opened, urls, postgres, s3, tmp_path):
    one, two = opened("one", **urls), opened("two", **urls)
    sent, kept = tell(one), one.checkpoint()
    assert two.checkpoint().root == kept.root
    assert two.verify(checkpoint=kept, key=kept.key).failures == []
    two.export("s", bundle := tmp_path / "s.turnlog")
    elsewhere = {"database_url": postgres.new_url(), "objects_url": s3.new_url()}
    opened("three", **elsewhere).import_bundle(bundle)
    two.backup(tmp_path / "copy")
    for store in (opened("four", **elsewhere), opened("copy")):
        assert (store.request("s", 1), store.verify().failures) == (sent, [])
    verify_home(tmp_path / "copy", kept.text.encode())


def test_a_hold_binds_every_home(opened, urls):
    one, two = opened("one", **urls), opened("two", **urls)
    tell(one)
    one.hold("s")
    with pytest.raises(errors.HeldError):
        two.erase("s")
    assert two.gc(retention=timedelta(microseconds=1)).sessions == []
    two.release("s")
    assert one.gc(retention=timedelta(microseconds=1)).sessions == ["s"]


@pytest.mark.parametrize("what", [{}, {"messages": [3]}])
def test_erasure_reaches_every_home_even_one_that_was_down(
    opened, urls, tmp_path, traces_anywhere, what
):
    one, two = opened("one", **urls), opened("two", **urls)
    sent, _, kept = tell(one), tell(one, "other", b"something else"), one.checkpoint()
    with Store(tmp_path / "down", **urls) as down:
        for store in (one, two, down):
            use(store)
    [link] = use(one, "other")
    places = {found.partition("/")[0] for found in traces_anywhere(MARKER, FILE)}
    assert places == {"one", "two", "down", "dump"}
    two.erase("s", **what)
    one.finish_erasures()
    assert opened("down", **urls).verify(checkpoint=kept).failures == []
    assert traces_anywhere(MARKER, FILE, sent.body) == []
    assert link.exists()


def test_with_no_bucket_erasure_takes_its_own_files_and_no_others(
    opened, database_url, traces_anywhere
):
    one, two = (opened(name, database_url=database_url) for name in ("one", "two"))
    tell(one)
    unsent = two.attach(b"not yet sent", "a.txt")
    two.erase("s")
    one.finish_erasures()
    assert traces_anywhere(MARKER, FILE) == []
    assert two.session("later").say("now", [unsent]) == 2


def test_no_event_is_left_without_its_file_when_removal_races_uploads(opened, urls):
    one, two = opened("one", **urls), opened("two", **urls)

    def write():
        for number in range(8):
            content = b"content %d" % (number // 2)  # So that each is once erased, once wanted.
            one.session(f"s{number}").say("a file", [one.session(f"s{number}").stage(content, "a")])
            if number % 2 == 0:
                erasures.append(threads.submit(two.erase, f"s{number}"))

    with ThreadPoolExecutor(2) as threads:
        erasures = []
        writing = threads.submit(write)
        while not writing.done():
            two.gc(min_age=timedelta(0))
        writing.result()
    assert [erasure.result().done for erasure in erasures] == [True] * 4
    report = two.verify()
    assert (report.failures, report.passed["object"]) == ([], 4)
