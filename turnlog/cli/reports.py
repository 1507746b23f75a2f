"""The session list, diffs and verification reports, in words."""

from turnlog.cli.terminal import count, note, one_line, out, table
from turnlog.projections.catalog import SessionInfo
from turnlog.replay.diff import Diff
from turnlog.replay.verify import CHECKS, Report
from turnlog.sessions.control_events import Submitted


def print_sessions(sessions: list[SessionInfo]) -> None:
    if not sessions:
        note("There are no sessions yet. Start one with: turnlog run")
        return
    rows = [
        (
            info.name,
            str(info.version),
            f"{info.updated.astimezone():%Y-%m-%d %H:%M:%S}",
            f"subagent of {info.child_of}"
            if info.child_of
            else f"{info.forked_from} at {info.forked_at}"
            if info.forked_at
            else "",
        )
        for info in sessions
    ]
    table([("SESSION", "EVENTS", "UPDATED", "FROM"), *rows])


def print_inbox(waiting: list[Submitted]) -> None:
    if not waiting:
        note("No message is waiting.")
        return
    rows = [(w.id, w.mode, str(len(w.attachments)), one_line(w.text, 60)) for w in waiting]
    table([("ID", "MODE", "FILES", "TEXT"), *rows])


def print_diff(diff: Diff) -> None:
    earlier, later = f"request {diff.earlier}", f"Request {diff.later}"
    if diff.relation == "same":
        out(f"{later} is identical to {earlier} ({count(diff.shared_bytes, 'byte')}).")
        return
    if diff.relation == "extends":
        out(f"{later} extends {earlier}: the prefix holds for {count(diff.shared_bytes, 'byte')}.")
    else:
        out(f"{later} breaks the prefix of {earlier}.")
    place = "" if diff.path == "url" else f", byte {diff.shared_bytes:,}"
    out(one_line(f"First difference: {diff.path}{place}"))
    out(f"  - {diff.before or '(nothing)'}")
    out(f"  + {diff.after or '(nothing)'}")
    if cause := diff.cause:
        verb = "Added" if diff.relation == "extends" else "Broken"
        reason = f": {cause.reason}" if cause.reason else ""
        out(one_line(f"{verb} by event {cause.version}, {cause.type}{reason}"))


def print_report(report: Report) -> None:
    table([(check, f"{passed:,}", CHECKS[check]) for check, passed in report.passed.items()])
    for skipped in report.skipped:
        out(one_line(f"Not checked: {skipped}"))
    for failure in report.failures:
        out(one_line(f"FAILED: {failure.message}"))
    if report.ok:
        out(f"OK: {count(report.sessions, 'session')} verified.")
