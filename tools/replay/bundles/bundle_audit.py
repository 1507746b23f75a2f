"""Check a bundle, with nothing but the bundle and perhaps a pinned key."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from turnlog.errors import DamageError, InvalidArgumentError
from turnlog.progress import Progress, unheard
from turnlog.projections.catalog import checked_name
from turnlog.replay.bundles import manifest as layout
from turnlog.replay.bundles.bundle import Bundle
from turnlog.replay.bundles.bundle_events import check_links, stated_hashes
from turnlog.replay.checks.report import Report
from turnlog.replay.checks.session_audit import Job, audit_sessions
from turnlog.replay.checks.verify import (
    Given,
    add_findings,
    check_signer,
    counter,
    new_report,
    parsed,
)
from turnlog.replay.proofs.checkpoints import Checkpoint, Proof, pinned_key
from turnlog.replay.proofs.notes import PublicKey


class Sound(Struct, frozen=True):
    """An open bundle that has passed every check."""

    bundle: Bundle
    report: Report


def verify_bundle(
    path: str | os.PathLike[str],
    *,
    key: str | None = None,
    checkpoint: Given | None = None,
    progress: Progress = unheard,
) -> Report:
    """Damage is reported, not raised. `key` is the public key that must have signed it."""
    report = Report()
    with report.catching(), Bundle(path) as bundle:
        return audit_bundle(bundle, key, checkpoint, progress)
    return report


@contextmanager
def sound_bundle(
    path: str | os.PathLike[str], key: str | None = None, progress: Progress = unheard
) -> Iterator[Sound]:
    """Raises DamageError for the first fault."""
    with Bundle(path) as bundle:
        report = audit_bundle(bundle, key, None, progress)
        for failure in report.failures:
            raise DamageError(failure.check, failure.detail, failure.event, failure.session)
        yield Sound(bundle, report)


def audit_bundle(bundle: Bundle, key: str | None, held: Given | None, progress: Progress) -> Report:
    pinned = None if key is None else pinned_key(key)
    report, spans = new_report("bundle", "checkpoint"), bundle.manifest.spans
    jobs = [Job(span.name, span.stream) for span in spans if span.name]
    tick = counter(progress, sum(span.last - span.first + 1 for span in spans))
    findings = audit_sessions(bundle, bundle, jobs, {job.stream for job in jobs}, tick)
    add_findings(report, jobs, [findings])
    for span in spans:
        if not (report.ok or span.name):  # A fork can say only that its ancestor has changed.
            with report.catching(bundle.name_of(span)):
                deque(bundle.read(span.stream), maxlen=0)
    with report.catching():
        _check_members(bundle)
        if report.ok:
            _check_names(bundle)
            _check_nothing_else(bundle, findings.objects)
            check_links(bundle)
        report.count("bundle", len(bundle.members))
    with report.catching():
        checkpoint = Checkpoint.parse(note := bundle.member(layout.CHECKPOINT))
        if checkpoint.text.encode() != note:
            raise DamageError("checkpoint", "the bundle's checkpoint is not in its exact form")
        _check_signature(bundle, checkpoint)
        events = stated_hashes(bundle)
        if not Proof.unpack(bundle.member(layout.PROOF)).shows(events, checkpoint):
            raise DamageError("checkpoint", "the bundle's events are not those that were signed")
        check_signer(report, checkpoint, pinned)
        report.count("checkpoint", len(events))
        if held is not None:
            _compare(report, checkpoint, parsed(held))
    return report


def _check_members(bundle: Bundle) -> None:
    listed = [(member.path, member.bytes) for member in bundle.manifest.members]
    found = [(path, size) for path, (_, size) in bundle.members.items()]
    if found[1:2] != [(layout.SIGNATURE, found[1][1])] or found[2:] != listed:
        odd = sorted({*found[2:]} ^ {*listed})
        what = f"{odd[0][0]} is not as its manifest states" if odd else "its files are out of order"
        raise DamageError("bundle", what)
    bundle.check_digests()


def _check_names(bundle: Bundle) -> None:
    try:
        names = [checked_name(span.name) for span in bundle.manifest.spans if span.name]
    except InvalidArgumentError as error:
        raise DamageError("bundle", str(error)) from error
    if len({*names}) < len(names) or bundle.manifest.session not in names:
        raise DamageError("bundle", "its manifest does not name each session once")


def _check_nothing_else(bundle: Bundle, sound: set[str]) -> None:
    """So every byte that an import would take in has been through the checks."""
    if stray := bundle.objects - sound:
        raise DamageError("bundle", f"no event refers to {min(stray)}")
    reached: dict[str, int] = {}
    for history in (bundle.history(span.name) for span in bundle.manifest.spans if span.name):
        reached[history.stream] = bundle.spans[history.stream].last
        for fork in history.forks:
            reached[fork.stream] = max(fork.version, reached.get(fork.stream, 0))
    for span in bundle.manifest.spans:
        if reached.get(span.stream) != span.last:
            raise DamageError("bundle", f"no session inherits all of stream {span.stream}")


def _check_signature(bundle: Bundle, checkpoint: Checkpoint) -> None:
    note = bundle.member(layout.SIGNATURE).decode(errors="replace")
    text = layout.statement(checkpoint.origin, bundle.member(layout.MANIFEST))
    if not (
        note.rpartition("\n\n")[0] == text[:-1] and PublicKey.parse(checkpoint.key).signed(note)
    ):
        raise DamageError("bundle", "its manifest is not the one that was signed")


def _compare(report: Report, own: Checkpoint, held: Checkpoint) -> None:
    if (own.origin, own.key) != (held.origin, held.key):
        detail = f"the bundle is signed by {own.key}, and the given checkpoint by {held.key}"
        raise DamageError("checkpoint", detail)
    if own.size != held.size:
        report.skipped.append(
            f"checkpoint: the given one is of {held.size:,} events and the bundle's of "
            f"{own.size:,}. They have one signer, but only the store can show that they agree"
        )
    elif own.root != held.root:
        raise DamageError("checkpoint", f"two different logs of {own.size:,} events were signed")
