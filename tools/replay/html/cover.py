"""What the report opens with: what it is, who signed, and what that does and does not prove."""

from hashlib import sha256

from turnlog.release import __version__
from turnlog.replay.bundles import manifest as layout
from turnlog.replay.bundles.bundle_audit import Sound
from turnlog.replay.checks.report import CHECKS, Report, Signature
from turnlog.replay.html.files import IMAGE_BYTES, IMAGES
from turnlog.replay.html.markup import Markup, bullets, facts, tag
from turnlog.replay.phrases import count

_WHAT = (
    "This page is a readable copy of a bundle: a signed file that holds one session with an AI "
    "model, event by event. The page itself is not signed, and anyone could have edited it. "
    "Only the bundle is proof."
)
_ESTABLISHED = (
    "The signer is established.",
    " Whoever made this page gave the public key that they expected, and that key signed the "
    "bundle.",
)
_NOT_ESTABLISHED = (
    "The signer is not established.",
    " The signature is valid for the key below, but anyone can make a key, and no expected key "
    "was given when this page was made.",
)
_PROVES = (
    "The events are those that the key's holder signed, in the same order, with none changed, "
    "added or removed.",
    "Each request to the model that is not erased rebuilds to the bytes that were logged before "
    "it was sent.",
    "Whatever content is missing from an event is named by an erasure.",
)
_DOES_NOT_PROVE = (
    "What the model's provider did, or that the program made no other calls.",
    "That nothing came later. The session may have gone on, or been erased, since the export.",
    "That the key's holder did not rewrite the record before signing it, or that the key was not "
    "stolen. Only an older checkpoint that was kept elsewhere can show a rewrite.",
    "That erased data is gone everywhere. Earlier bundles, backups and providers keep what they "
    "got.",
    "The times, which are those of the writer's clock, or who was at the keyboard.",
)
_HOW_TO_READ = (
    "Events are numbered in the order in which they were logged. Times are in UTC.",
    "Messages are shown whole, as plain text. A character that is invisible or would reorder the "
    "text is shown as its Unicode number in a box.",
    f"Images are shown up to {IMAGES:,} of them and {IMAGE_BYTES >> 20} MiB in all. Other files, "
    "the text taken from them, and the bodies of requests are in the bundle, and are listed here "
    "by size and SHA-256 digest.",
    "A provider's own data, such as signed reasoning, the limits and routes for files, and "
    "internal bookkeeping are in the bundle only.",
)


def cover(sound: Sound) -> Markup:
    bundle, report = sound.bundle, sound.report
    assert report.signature
    yield from tag("h1", "Record of session ", tag("bdi", bundle.manifest.session))
    yield from tag("p", _WHAT)
    yield from _signer(report.signature)
    yield from _checks(report)
    yield from tag("h2", "What a checked bundle proves")
    yield from bullets(_PROVES)
    yield from tag("h2", "What it does not prove")
    yield from bullets(_DOES_NOT_PROVE)
    yield from tag("h2", "Check it yourself")
    yield from tag(
        "p",
        "Get the bundle, and get the public key from its owner by a way that you trust, not from "
        "this page. On any machine with turnlog, the first command checks the bundle, and the "
        "second makes this page again from it.",
    )
    commands = "turnlog verify --bundle BUNDLE --key KEY\nturnlog report BUNDLE --key KEY -o r.html"
    yield from tag("div", commands, kind="text code")
    manifest = sha256(bundle.member(layout.MANIFEST)).hexdigest()
    yield from facts(
        [
            ("SHA-256 of the bundle's manifest.json", tag("code", manifest)),
            ("Bundle written by", f"turnlog {bundle.manifest.release}"),
            ("Page written by", f"turnlog {__version__}"),
        ]
    )
    yield from tag("h2", "Erasures")
    yield from _listed(report.erased) if report.erased else tag("p", "These sessions log none.")
    yield from tag("h2", "How to read the record")
    yield from bullets(_HOW_TO_READ)


def _signer(signature: Signature) -> Markup:
    verdict, why = _ESTABLISHED if signature.established else _NOT_ESTABLISHED
    yield from tag("h2", "Who signed it")
    kind = "verdict good" if signature.established else "verdict"
    yield from tag("p", tag("strong", verdict), why, kind=kind)
    yield from facts(
        [
            ("Store", tag("code", signature.origin)),
            ("Public key", tag("code", signature.key)),
            ("Checkpoint", f"of the store's first {count(signature.size, 'event')}"),
        ]
    )


def _checks(report: Report) -> Markup:
    yield from tag("h2", "Checks that passed when this page was made")
    yield from facts(
        (check, f"{passed:,} {CHECKS[check]}") for check, passed in report.passed.items()
    )
    if report.skipped:
        yield from tag("p", tag("strong", "Not checked:"))
        yield from _listed(report.skipped)


def _listed(lines: list[str]) -> Markup:
    return bullets(tag("bdi", line) for line in lines)
