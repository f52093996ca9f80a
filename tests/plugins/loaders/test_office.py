"""What Word, Excel and PowerPoint show without storing it as text, and what is left unread."""

import io
import zipfile
from datetime import date, timedelta

import docx
import openpyxl
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from openpyxl.chart import BarChart
from openpyxl.comments import Comment
from pptx.chart.data import CategoryChartData, XyChartData
from pptx.enum.chart import XL_CHART_TYPE

from tests.support.documents import loaded, saved, text_of


def math(name, *parts):
    inside = (part if part[:1] in "<" else f"<m:r><m:t>{part}</m:t></m:r>" for part in parts)
    return f"<m:{name}>{''.join(inside)}</m:{name}>"


def edited(content, name, edit):
    source = zipfile.ZipFile(io.BytesIO(content))
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as archive:
        for each in source.namelist():
            archive.writestr(each, edit(source.read(each)) if each == name else source.read(each))
    return copy.getvalue()


def warned(items):
    return [item.source.partition(", ")[2] for item in items if getattr(item, "warning", False)]


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (0.075, "#.#%", "7.5%"),
        (12, "₹#,##0", "₹12"),
        (12, 'General" kg"', "12 kg"),
        (12, '#,###" kg"', "12 kg"),
        (-5, '0.00" cr";0.00" dr"', "-5.00 dr"),
        (-5, '0" kg";\\-0" kg"', "-5 kg"),
        (-5, '0" kg";\\(0" kg"\\)', "-5 kg"),
        (-5, "$#,##0.00_);[Red]($#,##0.00)", "-$5.00"),
        (1_250_000, '0.0,,"M"', "1.25M"),
        (1_250_000, "#,##0,", "1250000"),
        (21341234, "00000\\-0000", "02134-1234"),
        (1.5, "# ?/?", "1.5"),
        (timedelta(hours=30, minutes=15), "[h]:mm", "30:15:00"),
        ("a_x000D_\nb", "@", "a\nb"),
    ],
)
def test_a_cell_keeps_what_its_format_says(value, number_format, shown):
    book = openpyxl.Workbook()
    book.active.cell(1, 1, value).number_format = number_format
    assert text_of("a.xlsx", saved(book)) == f"# Sheet\n\n{shown}"


def test_a_sheet_that_declares_too_small_a_size_is_read_whole():
    book = openpyxl.Workbook()
    book.active.append(["item", "cost"])
    book.active.append(["nail", 2])
    part = "xl/worksheets/sheet1.xml"
    content = edited(saved(book), part, lambda xml: xml.replace(b"A1:B2", b"A1"))
    assert text_of("a.xlsx", content).endswith("item: nail; cost: 2")


def test_comments_charts_and_text_boxes_of_a_workbook_are_named():
    book = openpyxl.Workbook()
    book.active["A1"] = "Stock"
    book.active["A1"].comment = Comment("Too low", "Ann")
    book.active.add_chart(BarChart())
    assert warned(loaded("a.xlsx", saved(book))) == ["comments", "charts"]
    box = b"<sp><txBody><p><r><t>Draft</t></r></p></txBody></sp></wsDr>"
    content = edited(saved(book), "xl/drawings/drawing1.xml", lambda x: x.replace(b"</wsDr>", box))
    assert warned(loaded("a.xlsx", content)) == ["comments", "charts", "text boxes"]


def test_comments_and_hidden_text_in_word_are_left_out_and_named():
    word = docx.Document()
    paragraph = word.add_paragraph("The fee is $25.")
    paragraph.add_run(" We would take $20.").font.hidden = True
    paragraph.add_run(" Pay now.").font.hidden = False
    word.add_comment(paragraph.runs[0], "Too low")
    document, *others = loaded("a.docx", saved(word))
    assert document.text == "The fee is $25. Pay now."
    assert warned(others) == ["comments", "hidden text"]


def test_clauses_and_headings_have_the_numbers_that_word_shows():
    word = docx.Document()
    levels = "".join(
        f'<w:lvl w:ilvl="{at}"><w:start w:val="{start}"/><w:numFmt w:val="{style}"/>'
        f'<w:lvlText w:val="{label}"/></w:lvl>'
        for at, (start, style, label) in enumerate(
            [(4, "upperRoman", "Part %1"), (1, "decimal", "%1.%2"), (1, "lowerLetter", "(%3)")]
        )
    )
    rule = '<w:abstractNumId w:val="90"/>'
    restart = '<w:lvlOverride w:ilvl="1"><w:startOverride w:val="7"/></w:lvlOverride>'
    word.part.numbering_part.element.extend(
        parse_xml(
            f'<w:numbering {nsdecls("w")}><w:abstractNum w:abstractNumId="90">{levels}'
            f'</w:abstractNum><w:num w:numId="90">{rule}</w:num>'
            f'<w:num w:numId="91">{rule}{restart}</w:num></w:numbering>'
        )
    )

    def number(element, depth, list_id=90):
        properties = element.get_or_add_pPr().get_or_add_numPr()
        properties.get_or_add_ilvl().val, properties.get_or_add_numId().val = depth, list_id

    number(word.styles["Heading 1"].element, 0)
    word.add_heading("Fees")
    for depth in (1, 2, 2, 1, 2):
        number(word.add_paragraph("x")._p, depth)
        word.add_paragraph("y")
    word.add_heading("Terms")
    for _ in range(2):
        number(word.add_paragraph("x")._p, 1, list_id=91)
    assert " ".join(text_of("a.docx", saved(word)).split()) == (
        "# Part IV Fees IV.1 x y (a) x y (b) x y IV.2 x y (a) x y # Part V Terms V.7 x V.8 x"
    )


@pytest.mark.parametrize(
    ("equation", "text"),
    [
        (math("rad", math("deg", "3"), math("e", "8")), "(8)^(1/3)"),
        (math("rad", math("deg"), math("e", "8")), "\u221a(8)"),
        (math("d", math("dPr", '<m:begChr m:val="["/>'), math("e", "1"), math("e", "2")), "[1|2)"),
        (math("m", math("mr", math("e", "1"), math("e", "2"))), "[1, 2]"),
        (math("nary", math("sub", "0"), math("e", "x")), "\u222b_(0)x"),
    ],
)
def test_the_parts_of_an_equation_stay_apart(equation, text):
    word = docx.Document()
    word.add_paragraph()._p.append(parse_xml(f"<m:oMath {nsdecls('m')}>{equation}</m:oMath>"))
    assert text_of("a.docx", saved(word)) == text


def test_a_shape_with_an_equation_is_read():
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_textbox(0, 0, 9, 9).text = "Growth is "
    power = math("oMath", math("sSup", math("e", "2"), math("sup", "8")))
    names = (
        f'{nsdecls("m")} xmlns:a14="http://schemas.microsoft.com/office/drawing/2010/main" '
        'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
    )

    def as_powerpoint_saves(xml):
        text = xml.decode().replace("</a:p>", f"<a14:m>{power}</a14:m></a:p>")
        text = text.replace(
            "<p:sp>", f'<mc:AlternateContent {names}><mc:Choice Requires="a14"><p:sp>'
        )
        return text.replace("</p:sp>", "</p:sp></mc:Choice><mc:Fallback/></mc:AlternateContent>")

    content = edited(saved(deck), "ppt/slides/slide1.xml", as_powerpoint_saves)
    assert text_of("a.pptx", content) == "## Slide 1\n\nGrowth is 2^(8)"


@pytest.mark.parametrize(("result", "chosen"), [("", "Post"), ('<w:result w:val="1"/>', "Air")])
def test_a_drop_down_list_in_a_word_form_gives_its_choice(result, chosen):
    document = docx.Document()
    entries = '<w:listEntry w:val="Post"/><w:listEntry w:val="Air"/>'
    data = f"<w:ffData><w:ddList>{result}{entries}</w:ddList></w:ffData>"
    paragraph = document.add_paragraph("By: ")
    for part in (
        f'<w:fldChar w:fldCharType="begin">{data}</w:fldChar>',
        "<w:instrText>FORMDROPDOWN</w:instrText>",
        '<w:fldChar w:fldCharType="end"/>',
    ):
        paragraph._p.append(parse_xml(f"<w:r {nsdecls('w')}>{part}</w:r>"))
    assert text_of("a.docx", saved(document)) == f"By: {chosen}"


def test_the_activex_controls_of_a_word_form_are_named():
    (document := docx.Document()).add_paragraph("Name:")
    with zipfile.ZipFile(content := io.BytesIO(saved(document)), "a") as archive:
        archive.writestr("word/activeX/activeX1.xml", '<ax:ocx xmlns:ax="urn:controls"/>')
    _, warning = loaded("a.docx", content.getvalue())
    assert warning.source == "a.docx, ActiveX form controls"


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ('<w:fldSimple w:instr="MERGEFIELD Sum"><w:r><w:t>0</w:t></w:r></w:fldSimple>', "50"),
        ('<w:dir w:val="ltr"><w:r><w:t>0</w:t></w:r></w:dir>', "50"),
        (
            "<w:r><w:ruby><w:rt><w:r><w:t>えん</w:t></w:r></w:rt>"
            "<w:rubyBase><w:r><w:t>円</w:t></w:r></w:rubyBase></w:ruby></w:r>",
            "5円",
        ),
        ('<w:r><w:br w:type="page"/><w:t>6</w:t><w:cr/><w:t>7</w:t></w:r>', "5  \n6  \n7"),
        ("<w:r><w:ptab/><w:t>6</w:t></w:r>", "5 6"),
        ("<w:r><w:rPr><w:dstrike/></w:rPr><w:t>6</w:t></w:r>", "5~~6~~"),
        ('<w:r><w:rPr><w:rFonts w:ascii="Symbol"/></w:rPr><w:t>mW</w:t></w:r>', "5μΩ"),
    ],
)
def test_what_follows_a_figure_in_word_is_read_as_it_is_shown(markup, text):
    word = docx.Document()
    word.add_paragraph("5")._p.extend(parse_xml(f"<w:p {nsdecls('w')}>{markup}</w:p>"))
    assert text_of("a.docx", saved(word)) == text


def test_a_file_that_is_inserted_in_word_is_named():
    word = docx.Document()
    word.add_paragraph("Terms")._p.addnext(parse_xml(f"<w:altChunk {nsdecls('w')}/>"))
    assert warned(loaded("a.docx", saved(word))) == ["inserted files"]


def test_a_chart_keeps_its_dates_percentages_and_both_coordinates():
    shares, points = CategoryChartData(number_format="0%"), XyChartData()
    shares.categories = [date(2024, 5, 1), date(2024, 6, 1)]
    shares.add_series("Share", [None, 0.25])
    points.add_series("Load").add_data_point(10, 3)
    deck = pptx.Presentation()
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 9, 9, shares)
    shapes.add_chart(XL_CHART_TYPE.XY_SCATTER, 0, 0, 9, 9, points)
    assert text_of("a.pptx", saved(deck)).splitlines()[2::2] == [
        "|  | 2024-05-01 | 2024-06-01 |",
        "| Share |  | 25% |",
        "| x | 10 |",
        "| Load | 3 |",
    ]


def test_the_lists_of_a_slide_have_their_automatic_numbers():
    deck = pptx.Presentation()
    frame = deck.slides.add_slide(deck.slide_layouts[1]).placeholders[1].text_frame
    for text, depth, rule in [
        ("Stop", 0, {"type": "arabicPeriod", "startAt": "3"}),
        ("Pump", 1, {"type": "alphaLcParenR"}),
        ("Valve", 1, {"type": "alphaLcParenR"}),
        ("Drain", 0, {"type": "arabicPeriod", "startAt": "3"}),
        ("Later", 0, None),
        ("Fill", 0, {"type": "romanUcPeriod"}),
    ]:
        paragraph = frame.add_paragraph()
        paragraph.text, paragraph.level = text, depth
        if rule:
            properties = paragraph._p.get_or_add_pPr()
            properties.append(properties.makeelement(pptx.oxml.ns.qn("a:buAutoNum"), rule))
    assert text_of("a.pptx", saved(deck)).endswith(
        "3. Stop\na) Pump\nb) Valve\n4. Drain\nLater\nI. Fill"
    )
