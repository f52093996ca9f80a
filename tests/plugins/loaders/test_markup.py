import io

import docx
import pptx
import pytest
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from tests.support.documents import loaded, saved, text_of

FEES = """\
| Zone | Service | Fee Day | Fee Night |
| --- | --- | --- | --- |
| North | Post | 4 | 5 |
| North | Express | 11 | 11 |"""
CELLS = [
    ["Zone", "Service", "Fee", ""],
    ["", "", "Day", "Night"],
    ["North", "Post", "4", "5"],
    ["", "Express", "11", ""],
]
MERGES = [(0, 0, 1, 0), (0, 1, 1, 1), (0, 2, 0, 3), (2, 0, 3, 0), (3, 2, 3, 3)]


def fill(table):
    for top, left, bottom, right in MERGES:
        table.cell(top, left).merge(table.cell(bottom, right))
    for row, texts in enumerate(CELLS):
        for column, text in enumerate(texts):
            if text:
                table.cell(row, column).text = text


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("10<sup>4</sup> for $25<sup><a href='#n'>1</a></sup>.", "10^4 for $25^1."),
        (
            "10<sup>-</sup><sup><b>3</b></sup> x<sup>n+1</sup> a<sup>2</sup>b",
            "10^-3 x^(n+1) a^(2)b",
        ),
        ("H<sub>2</sub>O, 101<sub>2</sub>, 1<sup>st</sup>", "H2O, 101_2, 1st"),
        ("10<span style='vertical-align: super'>4</span>", "10^4"),
        ("<style>.c{vertical-align:super}</style>10<span class=c>4</span>", "10^4"),
        ("<header>1</header><main>2</main><details><summary>3</summary>4", "1\n\n2\n\n3\n\n4"),
        (
            "<strike>9</strike> <span style='text-decoration: line-through'>8</span>7",
            "~~9~~ ~~8~~7",
        ),
        ("<math><mfrac><mn>1</mn><msup><mn>10</mn><mn>4</mn></msup></mfrac>", "(1)/(10^(4))"),
        ("<ol type=a start=2><li>Pay<li> <p>Sign</ol>", "b. Pay\n\nc. Sign"),
        ("<ol><li>Pay<li value=7>Sign<li>Go</ol>", "1. Pay\n\n7. Sign\n\n8. Go"),
        ("<ol reversed><li>Pay<li>Sign</ol>", "2. Pay\n\n1. Sign"),
        ("Sum<input value=18>EUR<input type=password value=x>", "Sum 18 EUR"),
        ("<input type=checkbox checked>Paid", "[x] Paid"),
        ("<table><tr><td><h1>Title</h1><p>Text</table>", "# Title\n\nText"),
        (
            "<table><tr><td rowspan=2>Zone<td rowspan=2>Service<td colspan=2>Fee"
            "<tr><td>Day<td>Night"
            "<tr><td rowspan=2>North<td>Post<td>4<td>5<tr><td>Express<td colspan=2>11</table>",
            FEES,
        ),
        (
            "<table><tr><th colspan=2>Fees<tr><th><th>EUR<tr><th>a|b<td><p>1<p>2</table>",
            "Fees\n\n|  | EUR |\n| --- | --- |\n| a\\|b | 1 2 |",
        ),
    ],
)
def test_html(markup, text):
    assert text_of("a.html", markup) == text


def test_spans_that_multiply_a_table_are_refused():
    rows = "<tr><td colspan=1000 rowspan=0>wide<td>" + "<tr>" * 5000
    (rejected,) = loaded("a.html", f"<table>{rows}</table>")
    assert "over 16 MiB" in rejected.reason


def test_merged_cells_in_word():
    word = docx.Document()
    fill(word.add_table(4, 4))
    assert text_of("a.docx", saved(word)) == FEES


def test_a_word_row_that_begins_further_in():
    word = docx.Document()
    table = word.add_table(2, 2)
    table.cell(0, 0).text, table.cell(0, 1).text, table.cell(1, 1).text = "In", "Out", "5"
    row = table.rows[1]._tr
    row.remove(row.tc_lst[0])
    row.get_or_add_trPr().append(parse_xml(f'<w:gridBefore {nsdecls("w")} w:val="1"/>'))
    assert text_of("a.docx", saved(word)).endswith("|  | 5 |")


def test_powers_in_word_by_format_by_style_and_as_equations():
    word = docx.Document()
    word.styles.add_style("Raised", WD_STYLE_TYPE.CHARACTER).font.superscript = True
    paragraph = word.add_paragraph("10")
    paragraph.add_run("4").font.superscript = True
    paragraph.add_run(" $25")
    paragraph.add_run("1", "Raised")
    paragraph.add_run(" ")
    power = "<m:e><m:r><m:t>2</m:t></m:r></m:e><m:sup><m:r><m:t>8</m:t></m:r></m:sup>"
    paragraph._p.append(parse_xml(f"<m:oMath {nsdecls('m')}><m:sSup>{power}</m:sSup></m:oMath>"))
    assert text_of("a.docx", saved(word)) == "10^4 $25^1 2^(8)"


def test_a_word_header_comes_last_and_a_page_number_not_at_all():
    word = docx.Document()
    word.add_paragraph("Terms.")
    word.sections[0].header.paragraphs[0].text = "Draft\tMay"
    word.sections[0].footer.paragraphs[0].text = "1"
    assert text_of("a.docx", saved(word)) == "Terms.\n\nDraft May"


def test_a_deck():
    deck, place = pptx.Presentation(), (0, 0, 10**6, 10**6)
    first, picture, hidden = (deck.slides.add_slide(deck.slide_layouts[n]) for n in (5, 6, 5))
    first.shapes.title.text = "Fees"
    line = first.shapes.add_group_shape().shapes.add_textbox(*place).text_frame.paragraphs[0]
    line.add_run().text = "10"
    (raised := line.add_run()).text = "4"
    raised.font._element.set("baseline", "30000")
    fill(first.shapes.add_table(4, 4, *place).table)
    data = CategoryChartData()
    data.categories = ["May", "June"]
    data.add_series("Sales", [3, 4.5])
    first.shapes.add_chart(XL_CHART_TYPE.LINE, *place, data)
    first.notes_slide.notes_text_frame.text = "Be brief."
    Image.new("L", (1, 1)).save(image := io.BytesIO(), "PNG")
    picture.shapes.add_picture(image, *place)
    hidden.shapes.title.text = "Layoffs"
    hidden.element.set("show", "0")

    document, *warnings = loaded("a.pptx", saved(deck))
    chart = "|  | May | June |\n| --- | --- | --- |\n| Sales | 3 | 4.5 |"
    assert document.title == "Fees"
    assert document.text == f"## Slide 1: Fees\n\n10^4\n\n{FEES}\n\n{chart}\n\nNotes: Be brief."
    assert [each.source for each in warnings] == ["a.pptx, slide 2", "a.pptx, slide 3"]


def test_front_matter_may_have_spaces_at_the_ends_of_its_lines():
    (document,) = loaded("a.md", '--- \ntitle: "Refunds" \n--- \n# Policy')
    assert document.title == "Refunds"


@pytest.mark.parametrize("name", ["a.txt", "a.md", "a.html"])
def test_a_file_without_text_is_named(name):
    warning, _ = loaded(name, "\n")
    assert (warning.source, warning.reason, warning.warning) == (name, "It has no text.", True)


@pytest.mark.parametrize("rows", [0, 5])
def test_a_merged_cell_ends_with_its_section_of_the_table(rows):
    page = (
        f"<table><thead><tr><th>Zone<th>Fee<tbody><tr><td rowspan={rows}>North<td>4<tr><td>11"
        "<tbody><tr><td>South<td>5<tfoot><tr><td>Sum<td>20</table>"
    )
    assert text_of("a.html", page).splitlines()[2:] == [
        "| North | 4 |",
        "| North | 11 |",
        "| South | 5 |",
        "| Sum | 20 |",
    ]
