"""PowerPoint: each slide in the order shown, with its speaker notes and comments."""

from collections.abc import Iterator
from pathlib import Path

from turnlog.attachments.extractors import limits, marks
from turnlog.attachments.extractors.drawings import Drawings
from turnlog.attachments.extractors.failures import damaged
from turnlog.attachments.extractors.package import opened
from turnlog.attachments.extractors.remarks import remark


def read(path: Path) -> Iterator[str]:
    with opened(path) as package:
        main = package.main()
        links, listed = package.links(main), package.root(main).findall("sldIdLst/sldId")
        limits.PAGES.check(len(listed))
        for number, entry in enumerate(listed, 1):
            part = links[entry.attrib["r:id"]].target
            if part not in package:
                raise damaged()
            slide, drawings = package.root(part), Drawings(package, part)
            yield marks.slide(number, hidden=slide.get("show") in ("0", "false"))
            yield drawings.lines(slide)
            for notes in package.linked(part, "notesSlide"):
                yield remark("Notes", Drawings(package, notes).lines(package.root(notes)))
            for comments in package.roots(part, "comments"):
                for comment in comments:
                    yield remark("Comment", comment.findtext("text") or drawings.lines(comment))
