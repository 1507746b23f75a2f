"""Run the model's code as a script."""

import linecache
import os
import resource
import signal
import site
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from .terms import Limits

_FILE_NAME = "<code>"


def prepare(limits: Limits) -> None:
    """Give up the lifeline, and take the limits that the kernel applies to each process."""
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.setsid()
    os.nice(10)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for kind, most in {
        resource.RLIMIT_DATA: limits.memory_bytes,
        resource.RLIMIT_FSIZE: limits.scratch_bytes,
        resource.RLIMIT_NOFILE: limits.open_files,
        resource.RLIMIT_CORE: 0,
    }.items():
        _, inherited = resource.getrlimit(kind)
        most = most if inherited == resource.RLIM_INFINITY else min(most, inherited)
        resource.setrlimit(kind, (most, most))


def run(source: str) -> int:
    """The exit status, unless the code exits by itself."""
    script = sys.modules["__main__"] = ModuleType("__main__")
    sys.argv[:] = [_FILE_NAME]
    sys.path.append(os.getcwd())
    sys.meta_path.insert(0, _Adjuster)
    site.setquit()
    linecache.cache[_FILE_NAME] = len(source), None, source.splitlines(True), _FILE_NAME
    try:
        exec(compile(source, _FILE_NAME, "exec"), vars(script))
    except Exception as error:
        import traceback

        below_here = error.__traceback__ and error.__traceback__.tb_next
        traceback.print_exception(error.with_traceback(below_here))
        return 1
    finally:
        if figures := sys.modules.get(f"{__package__}.figures"):
            figures.FigureManager.pyplot_show()
    return 0


def _adjust_pandas(pandas: Any) -> None:
    for kind in ("xlsx", "xlsm", "xlsb", "xls", "ods"):
        pandas.set_option(f"io.excel.{kind}.reader", "calamine")
    pandas.set_option("display.max_columns", 50)
    pandas.set_option("display.width", 200)


_ADJUSTMENTS: dict[str, Callable[[Any], None]] = {
    "pandas": _adjust_pandas,
    # Its other ways to start a process need a socket, or the script in a file.
    "multiprocessing": lambda module: setattr(
        module.context._default_context, "_default_context", module.get_context("fork")
    ),
}


class _Adjuster:
    """Sets a library's defaults if the code imports it, so that other code need not wait."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _ADJUSTMENTS else None
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_adjust(module: ModuleType) -> None:
                load(module)
                _ADJUSTMENTS[name](module)

            spec.loader.exec_module = load_and_adjust  # type: ignore[method-assign]
        return spec
