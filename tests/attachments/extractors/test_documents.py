from tests.attachments.extractors.samples import docx, pptx


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def paragraph(text, more="", properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{run(text)}{more}</w:p>"


def shape(text, role="body"):
    return (
        f'<p:sp><p:nvSpPr><p:nvPr><p:ph type="{role}"/></p:nvPr></p:nvSpPr>'
        f"<p:txBody><a:p><a:r><a:t>{text}</a:t></a:r></a:p></p:txBody></p:sp>"
    )


def test_notes_comments_and_margins_follow_the_body(text_of):
    cites = '<w:footnoteReference w:id="7"/><w:endnoteReference w:id="2"/>'
    content = docx(
        paragraph("Claim", f'<w:r>{cites}<w:commentReference w:id="0"/></w:r>'),
        footnotes='<w:footnote w:id="0" w:type="separator"/>'
        f'<w:footnote w:id="7">{paragraph("Source")}</w:footnote>',
        endnotes=f'<w:endnote w:id="2">{paragraph("More")}</w:endnote>',
        comments=f'<w:comment w:id="0" w:author="Ann">{paragraph("Sure?")}</w:comment>',
        header1=paragraph("Draft"),
        header2=paragraph("Draft"),
        footer=paragraph("Acme"),
    )
    assert text_of(content) == (
        "Claim[Footnote 1][Endnote 1][Comment 1]\n[Footnote 1] Source\n[Endnote 1] More\n"
        "[Comment 1 by Ann] Sure?\n[Header] Draft\n[Footer] Acme\n"
    )


def test_headings_and_clauses_have_their_levels_and_numbers(text_of):
    levels = "".join(
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="1"/><w:numFmt w:val="{form}"/>'
        f'<w:lvlText w:val="{label}"/></w:lvl>'
        for depth, (form, label) in enumerate([("upperRoman", "%1."), ("lowerLetter", "%1(%2)")])
    )
    item = '<w:numPr><w:ilvl w:val="{}"/><w:numId w:val="1"/></w:numPr>'
    content = docx(
        paragraph("Terms", properties='<w:pStyle w:val="Titre2"/>')
        + "".join(paragraph("x", properties=item.format(depth)) for depth in (0, 1, 1, 0, 1)),
        styles='<w:style w:styleId="Titre2"><w:name w:val="heading 2"/></w:style>',
        numbering=f'<w:abstractNum w:abstractNumId="3">{levels}</w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="3"/></w:num>',
    )
    assert text_of(content) == "## Terms\nI. x\n  I(a) x\n  I(b) x\nII. x\n  II(a) x\n"


def test_merged_cells_keep_the_columns_in_line(text_of):
    wide = f'<w:tc><w:tcPr><w:gridSpan w:val="2"/></w:tcPr>{paragraph("a")}</w:tc>'
    cell = f"<w:tc>{paragraph('b')}</w:tc>"
    rows = f"<w:tr>{wide}{cell}</w:tr><w:tr>{cell * 2}<w:sdt>{cell}</w:sdt></w:tr>"
    assert text_of(docx(f"<w:tbl>{rows}</w:tbl>")) == "a\t\tb\nb\tb\tb\n"


def test_a_paragraph_reads_as_it_is_shown(text_of):
    box = f"<w:txbxContent>{paragraph('Aside')}</w:txbxContent>"
    pieces = [
        run("2", '<w:vertAlign w:val="superscript"/>'),
        f"<w:del>{run(' old')}</w:del><w:ins>{run(' new ')}</w:ins>",
        "<m:oMath><m:f><m:num><m:t>1</m:t></m:num><m:den><m:t>2</m:t></m:den></m:f></m:oMath>",
        "<w:r><w:checkBox><w:checked/></w:checkBox><w:instrText>FORMCHECKBOX</w:instrText></w:r>",
        f'<w:hyperlink r:id="hyperlink">{run(" here")}</w:hyperlink>',
        f"<mc:AlternateContent><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback>",
        "</mc:AlternateContent>",
    ]
    assert text_of(docx(paragraph("10", "".join(pieces)))) == (
        "10² new (1)/(2)☒ here <https://example.org/a>\n[Text box] Aside\n"
    )


def test_slides_come_in_the_order_shown_with_their_notes(text_of):
    content = pptx(
        shape("Plan", "title") + f"<p:grpSp>{shape('Grouped')}</p:grpSp>",
        shape("[Slide 9]"),
        notesSlide=shape("Pause here") + shape("1", "sldNum"),
        comments="<p:cm><p:text>Too long</p:text></p:cm>",
    )
    assert text_of(content) == (
        "[Slide 1]\n# Plan\nGrouped\n[Notes] Pause here\n[Comment] Too long\n"
        "[Slide 2]\n\\[Slide 9]\n"
    )


def test_a_hidden_slide_is_kept_with_the_numbers_of_its_chart(text_of):
    def points(*values):
        return "".join(f'<c:pt idx="{n}"><c:v>{v}</c:v></c:pt>' for n, v in enumerate(values))

    content = pptx(
        '<c:chart r:id="chart"/>',
        attributes='show="0"',
        chart=f"<c:ser><c:tx><c:v>Sales</c:v></c:tx><c:cat><c:strLit>{points('Q1', 'Q2')}"
        f"</c:strLit></c:cat><c:val><c:numLit>{points(3, 4)}</c:numLit></c:val></c:ser>",
    )
    assert text_of(content) == (
        "[Slide 1]\n(hidden slide)\n[Chart] untitled\n\tQ1\tQ2\nSales\t3\t4\n"
    )


def test_inserted_symbols_are_kept(text_of):
    micro, tick = (
        '<w:sym w:font="Symbol" w:char="F06D"/>',
        '<w:sym w:font="Wingdings" w:char="F0FC"/>',
    )
    body = f"<w:p>{run('5 ')}<w:r>{micro}</w:r>{run('g ')}<w:r>{tick}</w:r></w:p>"
    assert text_of(docx(body)).strip() == "5 \u03bcg ✓"
