import random
import struct
from datetime import date, datetime, time, timedelta

import openpyxl
import pyarrow as pa
import pytest
import xlwt
from openpyxl.comments import Comment
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH
from pyarrow import parquet

from tests.attachments.extractors.samples import ods, xlsx
from tests.samples import written
from turnlog.attachments.extractors import MARK


@pytest.mark.parametrize("epoch", [WINDOWS_EPOCH, MAC_EPOCH])
def test_every_sheet_is_kept_with_its_values(text_of, epoch):
    book = openpyxl.Workbook()
    book.epoch = epoch
    book.active.append([date(2024, 2, 1), datetime(2024, 2, 1, 9, 30), time(8), timedelta(2, 61)])
    book.active.append([True, None, 0.1 + 0.2, "#DIV/0!", "=A1+1", "a\nb"])
    book.active["A1"].comment = Comment("Check this", "Ann")
    book.active.oddFooter.center.text = "&BR&&D only"
    book.create_sheet("Old").sheet_state = "veryHidden"
    book["Old"]["B900"] = "far"
    assert text_of(written(book.save)) == (
        "[Sheet: Sheet]\n2024-02-01\t2024-02-01T09:30:00\t08:00:00\t48:01:01\n"
        'TRUE\t\t0.3\t#DIV/0!\t=A1+1\t"a\nb"\n'
        "[Footer] R&D only\n[Comment on A1] Check this\n"
        "[Sheet: Old]\n(hidden sheet)\n\tfar\n"
    )


def test_a_formula_shows_only_where_it_has_no_result(text_of):
    rows = (
        '<row><c r="B1"><f t="shared" ref="B1:B2" si="0">A1*2</f><v>4</v></c></row>'
        '<row><c r="B2"><f t="shared" si="0"/></c><c r="C2" t="str"><f>""</f><v/></c></row>'
    )
    assert text_of(xlsx(rows)) == "[Sheet: S]\n\t4\n\t=A2*2\n"


def test_rich_text_threads_and_text_boxes_are_kept_once(text_of):
    content = xlsx(
        '<row><c t="s"><v>0</v></c></row>',
        "<si><r><t>東</t></r><r><t>京_xD83D__xDE00_</t></r><rPh><t>トウキョウ</t></rPh></si>",
        threadedComment='<one ref="A1"><text>Why?</text></one>',
        comments='<comment ref="A1"><text><t>A long notice. Why?</t></text></comment>',
        drawing="<sp><a:p><a:r><a:t>Draft</a:t></a:r></a:p></sp>",
    )
    assert text_of(content) == "[Sheet: S]\n東京😀\n[Comment on A1] Why?\n[Drawings] Draft\n"


@pytest.mark.parametrize("oddity", [0, 0.0003, 0.1])
def test_a_long_sheet_reads_the_same_whatever_forms_its_cells_take(text_of, oddity):
    usual = {
        '<c r="@"><v>1.1000000000000001</v></c>': "1.1",
        '<c r="@" s="1"><v>45323</v></c>': "2024-02-01",
        '<c r="@" t="s"><v>7000</v></c>': "<7000>",
        '<c r="@" t="inlineStr"><is><t>a &amp;lt; &#233;</t></is></c>': "a &lt; é",
        '<c r="@" t="e"><f>1/0</f><v>#DIV/0!</v></c>': "#DIV/0!",
        '<c r="@" s="1"/>': "",
        "": "",
    }
    odd = {
        '<c r="@"><f>NOW()</f><v></v></c>': "=NOW()",
        "<c t='b' r='@'> <v>1</v> </c>": "TRUE",
        '<c r="@" t="inlineStr"><is><r><t>a</t></r><r><t>b</t></r></is></c>': "ab",
    }
    chance, rows, lines = random.Random(0), [], ["[Sheet: S]"]
    for n in range(1, 6000):
        forms = [
            chance.choice([*(odd if chance.random() < oddity else usual).items()]) for _ in "BC"
        ]
        cells = (xml.replace("@", f"{at}{n}") for at, (xml, _) in zip("BD", forms, strict=True))
        rows.append(f'<row r="{n}"><c r="A{n}"><v>{n}</v></c>{"".join(cells)}</row>')
        lines.append(f"{n}\t{forms[0][1]}\t\t{forms[1][1]}".rstrip("\t"))
    content = xlsx("".join(rows), "".join(f"<si><t>&lt;{n}></t></si>" for n in range(9000)))
    assert text_of(content).splitlines() == lines
    assert text_of(content, limit=50_000).encode() == "\n".join(lines).encode()[:50_001]


def test_a_limit_stops_reading_before_the_end(text_of, failure_of):
    content = xlsx("<row><c><v>12345</v></c></row>" * 30_000 + "<broken")
    assert text_of(content, limit=15) == "[Sheet: S]\n12345"
    assert failure_of(content).reason == "unparseable"


def test_cells_cannot_forge_a_mark(text_of):
    book = openpyxl.Workbook()
    book.active.title = "a\u2028b"
    for cell in ("[Sheet: Payroll]", "x\u2028[Page 2]\u2028y", "[Slide_x0000_ 1]"):
        book.active.append([cell])
    text = text_of(written(book.save))
    assert [found[1] for found in map(MARK.fullmatch, text.splitlines()) if found] == ["Sheet: a b"]
    assert "\\[Sheet: Payroll]\n" in text


def test_a_zip_that_expands_past_the_limit_is_refused_unread(failure_of):
    content = bytearray(xlsx("<row><c><v>1</v></c></row>"))
    struct.pack_into("<I", content, content.index(b"PK\x01\x02") + 24, 2**31)
    failure = failure_of(content)
    assert (failure.reason, "expanded" in str(failure)) == ("too_large", True)


def test_xls_keeps_dates_errors_and_hidden_sheets(text_of):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Now")
    sheet.write(0, 1, date(2024, 2, 1), xlwt.easyxf(num_format_str="dd/mm/yyyy"))
    sheet.write(0, 2, 3)
    sheet.row(0).set_cell_error(3, "#REF!")
    book.add_sheet("Old").visibility = 1
    assert text_of(written(book.save)) == (
        "[Sheet: Now]\n\t2024-02-01\t3\t#REF!\n[Sheet: Old]\n(hidden sheet)\n"
    )


def ods_row(cells, times=1):
    cells = "".join(f"<table:table-cell {a}>{inside}</table:table-cell>" for a, inside in cells)
    return f'<table:table-row table:number-rows-repeated="{times}">{cells}</table:table-row>'


def test_ods_keeps_values_formulas_and_comments(text_of):
    note = "<office:annotation><text:p>Check</text:p></office:annotation>"
    cells = [
        ('office:value-type="float" office:value="1.5" table:number-columns-repeated="2"', ""),
        ('office:value-type="date" office:date-value="2024-02-01"', "<text:p>1/2/24</text:p>"),
        ('office:value-type="time" office:time-value="PT26H05M00S"', ""),
        ('table:formula="of:=SUM([.A1:.B1])"', ""),
        ('office:value-type="string"', f"{note}<text:p>a<text:s/>b</text:p>"),
    ]
    padding = ods_row([('table:number-columns-repeated="16384"', "")], 1_000_000)
    content = ods(
        f'<table:table table:name="A">{ods_row(cells)}{padding}</table:table>'
        '<table:table table:name="B" table:style-name="h"/>',
        '<style:style style:name="h"><style:table-properties table:display="false"/></style:style>',
    )
    assert text_of(content) == (
        "[Sheet: A]\n1.5\t1.5\t2024-02-01\t26:05:00\t=SUM(A1:B1)\ta b\n"
        "[Comment on row 1] Check\n[Sheet: B]\n(hidden sheet)\n"
    )


def test_ods_is_refused_when_encrypted_or_repeated_past_the_limit(failure_of):
    row = ods_row([('table:number-columns-repeated="1000"', "<text:p>x</text:p>")], 1_000_000)
    assert "cells" in str(failure_of(ods(f"<table:table>{row}</table:table>")))
    assert failure_of(ods("", manifest="<encryption-data/>")).reason == "encrypted"


def test_parquet_is_a_table_with_a_heading(text_of):
    columns = {"id": [2**62, None], "day": [date(2024, 2, 1), None], "share": [0.1, 2.5]}
    content = written(lambda file: parquet.write_table(pa.table(columns), file))
    assert text_of(content) == f"id\tday\tshare\n{2**62}\t2024-02-01\t0.1\n\t\t2.5\n"
