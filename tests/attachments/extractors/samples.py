"""Small files of each kind, written from their XML so that a test can hold any oddity."""

import struct

from tests.samples import zipped

OOXML = "http://schemas.openxmlformats.org"
RELATIONSHIPS = f"{OOXML}/officeDocument/2006/relationships"
PREFIXES = (
    f'xmlns:r="{RELATIONSHIPS}" xmlns:a="{OOXML}/drawingml/2006/main" '
    f'xmlns:c="{OOXML}/drawingml/2006/chart" xmlns:m="{OOXML}/officeDocument/2006/math" '
    f'xmlns:w="{OOXML}/wordprocessingml/2006/main" xmlns:mc="{OOXML}/markup-compatibility/2006" '
    f'xmlns:p="{OOXML}/presentationml/2006/main" xmlns="{OOXML}/spreadsheetml/2006/main"'
)


def part(tag, inside, attributes=""):
    return f"<{tag} {PREFIXES} {attributes}>{inside}</{tag}>"


def links(**targets):
    """Each keyword is a link's id, and without its digits the link's type."""
    entries = "".join(
        f'<Relationship Id="{name}" Type="{RELATIONSHIPS}/{name.rstrip("0123456789")}" '
        f'Target="{target}" TargetMode="{"External" if ":" in target else "Internal"}"/>'
        for name, target in targets.items()
    )
    return f'<Relationships xmlns="{OOXML}/package/2006/relationships">{entries}</Relationships>'


def xlsx(rows, strings="", after="", **beside):
    """One sheet, S. Style 1 is a date."""
    return zipped(
        {
            "_rels/.rels": links(officeDocument="xl/workbook.xml"),
            "xl/workbook.xml": part(
                "workbook", '<sheets><sheet name="S" r:id="worksheet"/></sheets>'
            ),
            "xl/_rels/workbook.xml.rels": links(
                worksheet="/xl/s.xml", sharedStrings="strings.xml", styles="styles.xml"
            ),
            "xl/s.xml": part("worksheet", f"<sheetData>{rows}</sheetData>{after}"),
            "xl/_rels/s.xml.rels": links(**{name: f"{name}.xml" for name in beside}),
            "xl/strings.xml": part("sst", strings),
            "xl/styles.xml": part("styleSheet", '<cellXfs><xf/><xf numFmtId="14"/></cellXfs>'),
            **{f"xl/{name}.xml": part(name, xml) for name, xml in beside.items()},
        }
    )


def docx(body, **beside):
    return zipped(
        {
            "_rels/.rels": links(officeDocument="word/document.xml"),
            "word/document.xml": part("w:document", f"<w:body>{body}</w:body>"),
            "word/_rels/document.xml.rels": links(
                hyperlink="https://example.org/a", **{name: f"{name}.xml" for name in beside}
            ),
            **{f"word/{name}.xml": part(f"w:{name}", xml) for name, xml in beside.items()},
        }
    )


def document(*paragraphs):
    return docx("".join(f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>" for text in paragraphs))


def pptx(*slides, attributes="", **beside):
    """The parts are numbered against the order shown. `beside` belongs to the first slide."""
    names = {f"slide{len(slides) - index}": xml for index, xml in enumerate(slides)}
    order = "".join(f'<p:sldId id="1" r:id="{name}"/>' for name in names)
    return zipped(
        {
            "_rels/.rels": links(officeDocument="ppt/presentation.xml"),
            "ppt/presentation.xml": part("p:presentation", f"<p:sldIdLst>{order}</p:sldIdLst>"),
            "ppt/_rels/presentation.xml.rels": links(**{n: f"{n}.xml" for n in sorted(names)}),
            f"ppt/_rels/slide{len(slides)}.xml.rels": links(**{n: f"{n}.xml" for n in beside}),
            **{f"ppt/{n}.xml": part("p:sld", xml, attributes) for n, xml in names.items()},
            **{f"ppt/{name}.xml": part(f"p:{name}", xml) for name, xml in beside.items()},
        }
    )


def ods(tables, styles="", manifest=""):
    names = ("office", "table", "text", "style")
    prefixes = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in names)
    body = f"<office:body><office:spreadsheet>{tables}</office:spreadsheet></office:body>"
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "content.xml": f"<office:content {prefixes}>{styles}{body}</office:content>",
            "META-INF/manifest.xml": f"<manifest>{manifest}</manifest>",
        }
    )


def compound(stream):
    """An OLE file with one empty stream: a header, a sector of FAT and one of directory."""
    free, end = 0xFFFFFFFF, 0xFFFFFFFE

    def entry(name, kind, child):
        name = (name + "\0").encode("utf-16-le")
        return struct.pack("<64sHBB3I36xIQ", name, len(name), kind, 1, free, free, child, end, 0)

    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H6x10I", 0x3E, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, end, 0, end, 0, 0
    )
    fat = struct.pack("<2I", 0xFFFFFFFD, end)
    directory = entry("Root Entry", 5, 1) + entry(stream, 2, free)
    return header.ljust(512, b"\xff") + fat.ljust(512, b"\xff") + directory.ljust(512, b"\0")
