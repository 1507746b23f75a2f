"""A matplotlib backend for which showing a figure means saving it in the working folder."""

import itertools
import os
from pathlib import Path
from typing import Any

from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg

from .terms import WORKING_FOLDER

_VECTOR = (".eps", ".pdf", ".ps", ".svg")


class FigureManager(FigureManagerBase):
    def show(self) -> None:
        if not getattr(self.canvas, "saved", False):
            paths = (Path(WORKING_FOLDER, f"figure-{n}.png") for n in itertools.count(1))
            free = next(path for path in paths if not os.path.lexists(path))
            self.canvas.figure.savefig(free, format="png", bbox_inches="tight")

    @classmethod
    def pyplot_show(cls, *, block: bool | None = None) -> None:
        from matplotlib import pyplot

        for number in pyplot.get_fignums():
            pyplot.figure(number).show()
        pyplot.close("all")


class FigureCanvas(FigureCanvasAgg):
    manager_class = FigureManager
    saved = False
    """Whether the figure goes back as an image already."""

    def print_figure(self, filename: Any, *args: Any, **options: Any) -> Any:
        result = super().print_figure(filename, *args, **options)
        if isinstance(filename, str | Path) and Path(filename).suffix.lower() not in _VECTOR:
            self.saved |= Path(filename).resolve().is_relative_to(WORKING_FOLDER)
        return result
