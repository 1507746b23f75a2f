"""The shapes, tables, charts and diagrams that slides, documents and workbooks share."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from turnlog.attachments.extractors.equations import equation
from turnlog.attachments.extractors.package import Package, attribute
from turnlog.attachments.extractors.remarks import remark
from turnlog.attachments.extractors.tables import Row, number, table


class Drawings:
    """Reads the drawings of one part, whose links they refer to."""

    def __init__(self, package: Package, part: str, *, chart_data: bool = True) -> None:
        self._package = package
        self._links = package.links(part)
        self._chart_data = chart_data

    def lines(self, element: Element) -> str:
        match element.tag:
            case "AlternateContent":
                return next(filter(None, map(self.lines, element)), "")
            case "p":
                return self._paragraph(element)
            case "tbl":
                rows = element.iterfind("tr")
                return "".join(table([self.lines(c) for c in row.iterfind("tc")] for row in rows))
            case "pic":
                return remark("Image", attribute(element, "nvPicPr/cNvPr", "descr"))
            case "chart":
                return self._chart(self._linked(element.get("r:id")))
            case "relIds":
                return self.lines(self._linked(element.get("r:dm")))
            case "sp" if _placeholder(element) in ("title", "ctrTitle"):
                title = " ".join("".join(map(self.lines, element)).split())
                return title and f"# {title}\n"
            case "sp" if _placeholder(element) in ("sldNum", "sldImg"):
                return ""
        return "".join(map(self.lines, element))

    def with_address(self, text: str, link: str | None) -> str:
        """A hyperlink's words, then where it leads unless they say so."""
        target = self._links[link].target if link in self._links else ""
        said = text.strip().rstrip("/")
        if not said or ":" not in target or target.rstrip("/").endswith(said):
            return text
        return f"{text} <{target}>"

    def _paragraph(self, paragraph: Element) -> str:
        text = "".join(map(self._run, paragraph)).strip()
        indent = "  " * min(int(attribute(paragraph, "pPr", "lvl") or 0), 8)
        listed = any(paragraph.find(f"pPr/{tag}") is not None for tag in ("buChar", "buAutoNum"))
        return text and f"{indent}{'- ' * listed}{text}\n"

    def _run(self, run: Element) -> str:
        match run.tag:
            case "br":
                return "\n"
            case "m":
                return equation(run)
            case "AlternateContent":
                return "".join(map(self._run, run[0]))
        return self.with_address(run.findtext("t", ""), attribute(run, "rPr/hlinkClick", "r:id"))

    def _linked(self, link: str | None) -> Element:
        return self._package.root(self._links[link].target) if link in self._links else Element("")

    def _chart(self, chart: Element) -> str:
        titles = (self.lines(title) or title.findtext(".//v", "") for title in chart.iter("title"))
        title = "; ".join(filter(None, map(str.strip, titles)))
        data = "".join(table(_series(chart))) if self._chart_data else ""
        return remark("Chart", f"{title or 'untitled'}\n{data}" if data else title)


def _placeholder(shape: Element) -> str:
    return attribute(shape, "nvSpPr/nvPr/ph", "type")


def _series(chart: Element) -> Iterator[Row]:
    """A row for each series, under a row of its categories wherever those change."""
    heading = dict[str, str]()
    for series in chart.iter("ser"):
        categories = _points(series, "cat") or _points(series, "xVal")
        values = _points(series, "val") or _points(series, "yVal")
        if categories != heading:
            yield ["", *(heading := categories).values()]
        name = series.findtext("tx//v", "")
        yield [name, *(values.get(index, "") for index in categories | values)]


def _points(series: Element, axis: str) -> dict[str, str]:
    points = dict[str, str]()
    for holder in series.iterfind(f"{axis}//pt/.."):
        for point in holder.iterfind("pt"):
            index, value = point.get("idx", ""), point.findtext("v", "")
            if holder.tag in ("numCache", "numLit"):
                value = _chart_number(value, holder.findtext("formatCode", "General"))
            points[index] = f"{value} {points.get(index, '')}".strip()  # Outer levels come last.
    return points


def _chart_number(value: str, code: str) -> str:
    if code == "General":
        return number(value)
    from turnlog.attachments.extractors.number_formats import reader

    return reader(code, from_1904=False)(value)
