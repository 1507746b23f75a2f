"""Everything that the sandbox can see. What is not named here does not exist in it."""

import os
import sys
import sysconfig
from pathlib import Path

from msgspec import Struct

from turnlog.attachments.names import FILES
from turnlog.errors import ToolError
from turnlog.runtime.sandbox.guest.terms import (
    SCRATCH_FOLDERS,
    WORKING_FOLDER,
    WORKSPACE_LINK,
    Limits,
)

GUEST = Path("/.turnlog/turnlog_guest")

# Not the whole of /usr or of a Python's prefix: people keep programs and their keys there.
_SYSTEM = [
    *("/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/local/lib"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/usr/share/zoneinfo"),
    *("/etc/fonts", "/usr/share/fonts", "/usr/share/fontconfig", "/var/cache/fontconfig"),
    *("/etc/matplotlibrc", "/usr/share/matplotlib"),
]
# Mapping the real /dev/zero gives memory that cannot be counted. /dev/full reads the same.
_DEVICES = {"null": "null", "zero": "full", "random": "random", "urandom": "urandom"}
_DESCRIPTORS = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}
_PRIVATE_TO_THE_HOST = ("/proc/cmdline", "/proc/keys")


class View(Struct, frozen=True):
    """What one run sees beyond Python. `shelf` holds the session's files."""

    home: Path | None = None
    shelf: Path | None = None
    workspace: Path | None = None
    writable: bool = False


def interpreter() -> Path:
    return Path(getattr(sys, "_base_executable", sys.executable)).resolve()


def packages() -> list[Path]:
    """Installed packages only: not the host's own folder, nor what an editable install adds."""
    folders = (Path(entry) for entry in sys.path)
    return [f.resolve() for f in folders if f.name in ("site-packages", "dist-packages")]


def mount_options(view: View, limits: Limits) -> list[str]:
    options: list[str | Path] = ["--proc", "/proc"]
    for private in filter(os.path.exists, _PRIVATE_TO_THE_HOST):
        options += ["--ro-bind", os.devnull, private]
    for name, device in _DEVICES.items():
        options += ["--dev-bind", f"/dev/{device}", f"/dev/{name}"]
    for name, number in _DESCRIPTORS.items():
        options += ["--symlink", f"/proc/self/fd{number}", f"/dev/{name}"]
    for folder in SCRATCH_FOLDERS:
        options += ["--size", str(limits.scratch_bytes), "--tmpfs", folder]
    options += _host_folders(view)
    options += ["--ro-bind", Path(__file__).with_name("guest"), GUEST]
    if view.shelf:
        top = Path(FILES).parts[0]
        options += ["--ro-bind", view.shelf / top, f"{WORKING_FOLDER}/{top}"]
    options += ["--remount-ro", "/proc", "--remount-ro", "/", "--chdir", WORKING_FOLDER]
    return [*map(str, options)]


def _host_folders(view: View) -> list[str | Path]:
    """Each is at its own path. The home is covered wherever it would show through one."""
    options: list[str | Path] = []
    home = view.home and view.home.resolve()
    fixed = [path for path in (*map(Path, _SYSTEM), *_python()) if path.exists()]
    shown = dict.fromkeys(fixed, "--ro-bind")
    if view.workspace and not (home and view.workspace.resolve().is_relative_to(home)):
        workspace = view.workspace.resolve()
        if any(Path(own).is_relative_to(workspace) for own in (WORKING_FOLDER, "/proc", "/dev")):
            raise ToolError(f"code cannot run with {workspace} as the workspace")
        options += ["--symlink", workspace, f"{WORKING_FOLDER}/{WORKSPACE_LINK}"]
        shown.setdefault(workspace, "--bind" if view.writable else "--ro-bind")
        if view.writable:
            shown |= dict.fromkeys(_anchors(workspace, fixed, home), "--bind")
    covers = {
        path / home.relative_to(path.resolve())
        for path in shown
        if home and home.is_relative_to(path.resolve())
    }
    for path in sorted({*shown, *covers}):
        options += ["--tmpfs", path] if path in covers else [shown[path], path, path]
    return options + [word for path in sorted(covers) for word in ("--remount-ro", path)]


def _anchors(workspace: Path, fixed: list[Path], home: Path | None) -> list[Path]:
    """Folders of a writable workspace to mount on themselves, as a mount cannot be renamed.

    Otherwise the code could move a folder above the home, and find the home bare in its next run.
    """
    read_only = [path for path in fixed if path.is_relative_to(workspace)]
    above = (folder for path in (*read_only, home) if path for folder in path.parents)
    return [
        folder
        for folder in above
        if folder.is_relative_to(workspace) and not any(map(folder.is_relative_to, read_only))
    ]


def _python() -> list[Path]:
    base = {"base": sys.base_prefix, "platbase": sys.base_exec_prefix}
    standard = [Path(sysconfig.get_path(name, vars=base)) for name in ("stdlib", "platstdlib")]
    # The interpreter may seek its shared libraries by either name of a linked folder.
    libraries = Path(sys.base_prefix, "lib")
    real = [path.resolve() for path in (*standard, libraries)]
    return [interpreter(), libraries, *real, *packages()]
