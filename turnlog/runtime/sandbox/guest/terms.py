"""What the host and the sandbox agree on: places, limits, and the report of a run."""

from typing import Literal, NamedTuple

MIB = 2**20

WORKING_FOLDER = "/sandbox"
WORKSPACE_LINK = "workspace"
SCRATCH_FOLDERS = (WORKING_FOLDER, "/tmp", "/dev/shm")


class Limits(NamedTuple):
    """For one run, with all its processes together."""

    seconds: float = 120
    memory_bytes: int = 2048 * MIB
    tasks: int = 64
    """Processes and threads."""
    open_files: int = 256
    """In each process."""
    scratch_bytes: int = 512 * MIB
    """In each scratch folder, and in any one file."""
    scratch_entries: int = 20_000
    printed_bytes: int = 16 * MIB
    shown_bytes: int = 30_000
    returned_files: int = 50
    returned_bytes: int = 100 * MIB


Cap = Literal["seconds", "memory_bytes", "tasks", "scratch_entries", "printed_bytes"]


class Report(NamedTuple):
    """Sent as one line of JSON. The content of each file follows it."""

    status: int | None
    """None if the code was stopped, and negative for a signal."""
    caps: list[Cap]
    files: list[tuple[str, int]]
    """Paths and sizes."""
    omitted: dict[str, list[str]]
    """Paths, under the reason for leaving them out."""
