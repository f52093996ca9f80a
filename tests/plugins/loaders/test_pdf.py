"""PDFs as ReportLab writes them and as Chromium prints them."""

import io
import re
import shutil
from contextvars import copy_context

import pytest
from PIL import Image
from reportlab import platypus
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase.pdfmetrics import stringWidth
from reportlab.pdfgen.canvas import Canvas

from onceward.documents import progress_listener
from tests.conftest import lacking
from tests.support.browsers import chromium
from tests.support.documents import loaded, text_of

STATEMENT = [
    ["Date", "Payee", "Paid in", "Paid out"],
    ["3 May", "Harbour Ltd", "250.00", ""],
    ["4 May", "Quay Ltd", "", "250.00"],
]
AS_MARKDOWN = """\
| Date | Payee | Paid in | Paid out |
| --- | --- | --- | --- |
| 3 May | Harbour Ltd | 250.00 |  |
| 4 May | Quay Ltd |  | 250.00 |"""
AS_HTML = "".join("<tr>" + "".join(f"<td>{cell}" for cell in row) for row in STATEMENT)
GRID = ("GRID", (0, 0), (-1, -1), 0.5, "black")
RIGHT_TO_LEFT = [
    "يمكن طلب الاسترداد خلال 14 يوما من تاريخ الشراء.",
    "السعر (مع الضريبة) 250 في Acme Store فقط.",
    "ارسال رایگان برای سفارش های بالای ۲۵۰ تومان",
    "مَرْحَبًا بِكُمْ",
    "משלוח חינם בתוך 14 ימים.",
]
PROSE = " ".join(f"Sentence number {n} runs on for a while." for n in range(30))
PAGES = {
    "bare": f"<table>{AS_HTML}</table>",
    "bordered": f"<table border=1>{AS_HTML}</table>",
    "collapsed": f"<table border=1 style='border-collapse:collapse'>{AS_HTML}</table>",
    "wide": f"<style>tr+tr>td+td+td{{text-align:right}}</style><table width=100%>{AS_HTML}</table>",
    "wrapped": f"<style>td:nth-child(2){{width:1px}}</style><table cellpadding=6>{AS_HTML}</table>",
    "powers": "<p>It passes 10<sup>4</sup> for $25<sup>1</sup> in H<sub>2</sub>O.",
    "right to left": "".join(f"<p dir=rtl>{line}" for line in RIGHT_TO_LEFT),
    "columns": f"<div style='columns:2;text-align:justify'>{PROSE}</div>",
    "spaced": "<p>Some <b>bold</b> <i>words</i>.<p style='letter-spacing:4px'>WIDE TITLE",
    "merged": "<table cellpadding=8><tr><td>Zone<td>By<td>Fee<tr><td rowspan=2>North<td>Post<td>4"
    "<tr><td>Air<td>11</table>",
    "tall": "<table cellpadding=8><tr><td>Zone<td>By<td>Fee<tr><td rowspan=3>North<td>Post<td>4"
    "<tr><td>Air<td>11<tr><td>Sea<td>2<tr><td><td>Van<td>9</table>",
    "groups": "<table cellpadding=8><tr><th rowspan=2>Zone<th colspan=2>2023<th colspan=2>2024"
    "<tr><th>Q1<th>Q2<th>Q1<th>Q2<tr><td>North<td>110<td><td>130<td>140</table>",
    "groups set left": "<table cellpadding=8><tr><td>Zone<td colspan=2>2023<td colspan=2>2024"
    "<tr><td><td>Q1<td>Q2<td>Q1<td>Q2<tr><td>North<td>110<td><td>130<td>140</table>",
    "unlike groups": "<table cellpadding=8><tr><th><th colspan=2>Price<th colspan=2>Mass<tr>"
    "<th>Item<th>Net<th>Gross<th>Empty<th>Full<tr><td>Drum<td>10<td>12<td>3<td>90</table>",
    "broad": "<table cellpadding=8><tr><th>Plan<th>Monthly<th>Yearly<th>Seats"
    "<tr><td colspan=4>Plans for small firms<tr><td>Basic<td>10<td>100<td>1<tr><td>Custom"
    "<td colspan=2 align=center>on request only<td>50<tr><td>Team<td>30<td>300<td>5</table>",
    "centred header": "<table width=100%><tr><th>Item<th>Net<th>Gross"
    "<tr><td>Hat<td>10<td>12<tr><td>Cap<td>40<td>48</table>",
    "centred, one empty": "<table width=100%><tr><th>Item<th>Note<th>Net<th>Gross"
    "<tr><td>Hat<td><td>10<td>12<tr><td>Cap<td><td>40<td>48</table>",
    "two tables": "<table width=100% cellpadding=5><tr><td><td>2022<td>2023<td>2024"
    "<tr><td>Revenue<td>1,200<td>1,350<td>1,500<tr><td>Costs<td>(800)<td>(900)<td>(950)</table>"
    "<p>Figures for the second branch office</p><table width=100% cellpadding=5>"
    "<tr><td>Account<td>Debit<td>Credit<tr><td>Cash<td>500.00<td><tr><td>Sales<td><td>500.00"
    "</table>",
    "no corner": "<table width=100% cellpadding=5><tr><th><th>Basic<th>Plus<tr><td>Support"
    "<td>Email<td>Phone<tr><td>Price<td>10<td>25<tr><td>Seats<td>1<td>5</table>",
    "arabic table": "<table dir=rtl border=1 cellpadding=5><tr><th>الصنف<th>السعر<th>الخصم"
    "<tr><td>باب خشبي<td>250<td><tr><td>نافذة<td><td>15</table>",
    "list": "<ol><li>Open it<li>Fill it in<li>Send it</ol>",
}


@pytest.fixture(scope="module")
def printed():
    if not shutil.which("chromium"):
        lacking("Install Chromium: apt-get install chromium")
    with chromium() as browser:
        page = browser.new_page()
        pdfs = {}
        for name, markup in PAGES.items():
            page.set_content(f"<body style='font-family:DejaVu Sans'>{markup}")
            pdfs[name] = page.pdf()
    return {name: text_of("a.pdf", pdf) for name, pdf in pdfs.items()}


def built(*flowables):
    platypus.SimpleDocTemplate(content := io.BytesIO()).build(list(flowables))
    return content.getvalue()


@pytest.mark.parametrize("name", ["bare", "bordered", "collapsed", "wide", "wrapped"])
def test_a_printed_table_keeps_its_empty_cells(printed, name):
    assert printed[name] == AS_MARKDOWN


def test_printed_powers(printed):
    assert printed["powers"] == "It passes 10^4 for $25^1 in H2O."


def test_arabic_persian_and_hebrew_come_in_reading_order(printed):
    assert printed["right to left"].splitlines() == RIGHT_TO_LEFT


def test_a_right_to_left_table_begins_at_the_right(printed):
    assert printed["arabic table"].splitlines()[2:] == [
        "| باب خشبي | 250 |  |",
        "| نافذة |  | 15 |",
    ]


def test_a_merged_cell_of_a_table_without_lines(printed):
    assert printed["merged"].endswith("| North | Post | 4 |\n| North | Air | 11 |")


def test_a_cell_beside_three_rows_is_in_those_and_in_no_other(printed):
    assert printed["tall"].splitlines()[2:] == [
        "| North | Post | 4 |",
        "| North | Air | 11 |",
        "| North | Sea | 2 |",
        "|  | Van | 9 |",
    ]


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("groups", "Zone | 2023 Q1 | 2023 Q2 | 2024 Q1 | 2024 Q2", "North | 110 |  | 130 | 140"),
        (
            "groups set left",
            "Zone | 2023 Q1 | 2023 Q2 | 2024 Q1 | 2024 Q2",
            "North | 110 |  | 130 | 140",
        ),
        (
            "unlike groups",
            "Item | Price Net | Price Gross | Mass Empty | Mass Full",
            "Drum | 10 | 12 | 3 | 90",
        ),
        ("centred header", "Item | Net | Gross", "Hat | 10 | 12"),
    ],
)
def test_each_value_is_under_its_whole_name_in_a_table_without_lines(printed, name, header, row):
    assert printed[name].splitlines()[:3:2] == [f"| {header} |", f"| {row} |"]


def test_cells_over_several_columns_of_a_table_without_lines(printed):
    assert printed["broad"].splitlines()[2:5] == [
        "| Plans for small firms |  |  |  |",
        "| Basic | 10 | 100 | 1 |",
        "| Custom | on request only | on request only | 50 |",
    ]


def test_two_tables_without_lines_keep_their_own_columns(printed):
    assert printed["two tables"].endswith("| Cash | 500.00 |  |\n| Sales |  | 500.00 |")


def test_centred_names_are_not_taken_for_headings_over_the_first_row(printed):
    assert "| Support | Email | Phone |" in printed["no corner"]


@pytest.mark.parametrize(
    "rows",
    [
        [["", "Basic", "Plus"], ["Support", "Yes", "Yes"], ["Price", "10", "25"]],
        [["Name", "Team", "Room"], ["Ann", "Sales", ""], ["Bob", "Legal", "12"]],
    ],
)
def test_a_first_row_of_words_is_not_taken_for_part_of_the_header(rows):
    table = platypus.Table(rows, colWidths=90, style=[("ALIGN", (1, 1), (-1, -1), "RIGHT")])
    platypus.SimpleDocTemplate(content := io.BytesIO()).build([table])
    header, _, *body = text_of("a.pdf", content.getvalue()).splitlines()
    assert [header, *body] == [f"| {' | '.join(row)} |" for row in rows]


NAMES = ["Item", "Status", "City", "Qty", "Paid in"]
VALUES = [["Hat", "open", "Rome", "12", "9.99"], ["Door handle", "ok", "Oslo", "7", "250.00"]]


@pytest.mark.parametrize("empty", [None, 1, 2, 3, 4])
@pytest.mark.parametrize("widths", [96, [84, 117, 80, 75, 98]], ids=["even", "uneven"])
@pytest.mark.parametrize("figures", ["LEFT", "RIGHT"])
@pytest.mark.parametrize("first_centred", [0, 1, 5])
def test_values_keep_their_names_however_both_are_aligned(first_centred, figures, widths, empty):
    rows = [NAMES, *([cell * (at != empty) for at, cell in enumerate(row)] for row in VALUES)]
    style = [("ALIGN", (at, 0), (at, 0), "CENTER") for at in range(first_centred, 5)]
    style.append(("ALIGN", (3, 1), (-1, -1), figures))
    content = built(platypus.Table(rows, colWidths=widths, style=style))
    header, _, *body = text_of("a.pdf", content).splitlines()
    assert [header, *body] == [f"| {' | '.join(row)} |" for row in rows]


def with_names_centred(rows, widths):
    style = [("ALIGN", (1, 0), (-1, 0), "CENTER")]
    return built(platypus.Table(rows, colWidths=widths, style=style))


@pytest.mark.parametrize(
    ("lines", "widths"),
    [
        (["Item,Note,Qty", "Hat,,4", "Nails,,130"], 120),
        (["Item,Status,City,Qty", "Hat,closed,,12", "Nails,ok,,7"], 85),
        (["Item,Status,City", "Hat,ok,Oslo", "Cap,on hold,Buenos Aires", "Nut,ok,Rome"], 77),
        (["Item,Note,Status,City", "Hat,new,open,Oslo", "Cap,new,on hold,Buenos Aires"], None),
    ],
)
def test_values_that_are_set_left_are_under_the_centred_name_after_them(lines, widths):
    rows = [line.split(",") for line in lines]
    header, _, *body = text_of("a.pdf", with_names_centred(rows, widths)).splitlines()
    assert [header, *body] == [f"| {' | '.join(row)} |" for row in rows]


def test_values_that_may_belong_to_either_of_two_names_bring_a_warning():
    rows = [["Item", "Net", "Fee"], ["Hat", "", "10"], ["Nails", "", "40"]]
    _, warning = loaded("a.pdf", with_names_centred(rows, 120))
    assert (warning.source, warning.warning) == ("a.pdf, page 1", True)
    assert "between two names" in warning.reason


def test_a_printed_column_without_values_does_not_take_those_of_the_next(printed):
    assert printed["centred, one empty"].splitlines()[::2] == [
        "| Item | Note | Net | Gross |",
        "| Hat |  | 10 | 12 |",
    ]


def test_a_figure_that_nearly_touches_the_next_cell_keeps_its_column():
    """As LibreOffice Calc prints: no lines, figures set right, and a point of padding."""
    page = Canvas(content := io.BytesIO())
    rows = [("Item", "Count", "Note"), ("Nails", "30", "bulk"), ("Nuts", "7", "12")]
    for at, (item, count, note) in enumerate(rows):
        page.drawString(50, y := 700 - 15 * at, item)
        page.drawRightString(199, y, count) if at else page.drawString(150, y, count)
        page.drawString(201.2, y, note)
    page.save()
    lines = text_of("a.pdf", content.getvalue()).splitlines()
    assert lines[2:] == ["| Nails | 30 | bulk |", "| Nuts | 7 | 12 |"]


@pytest.mark.parametrize("figures", ["LEFT", "RIGHT"])
@pytest.mark.parametrize("gap", [1, 2, 5])
def test_names_that_nearly_touch_keep_their_columns(gap, figures):
    lines = ["Item,Quantity,Discount,Total due", "Drum,10,,90", "Can,4,5,20", "Box,7,1,30"]
    rows = [line.split(",") for line in lines]
    columns = zip(*rows, strict=True)
    widths = [gap + max(stringWidth(cell, "Helvetica", 10) for cell in each) for each in columns]
    style = [(side, (0, 0), (-1, -1), 0) for side in ("LEFTPADDING", "RIGHTPADDING")]
    style.append(("ALIGN", (1, 1), (-1, -1), figures))
    content = built(platypus.Table(rows, colWidths=widths, style=style))
    header, _, *body = text_of("a.pdf", content).splitlines()
    assert [header, *body] == [f"| {' | '.join(row)} |" for row in rows]


def test_prose_that_is_drawn_word_by_word_is_not_cut_into_cells():
    page = Canvas(io.BytesIO())
    tight, loose = "A search leaves out all the hidden documents", "so they take no place"
    for at, (line, gap) in enumerate([(loose, 28), (tight, 3.3), (loose, 28)]):
        x = 50
        for word in line.split():
            page.drawString(x, 700 - 14 * at, word)
            x += page.stringWidth(word) + gap
    assert tight in text_of("a.pdf", page.getpdfdata())


def with_three_rows_of_header(headings, align):
    """Each of the headings is over two years, and each year over two halves."""
    count = len(headings)
    rows = [
        ["Zone", *(cell for heading in headings for cell in (heading, "", "", ""))],
        ["", *["2023", "", "2024", ""] * count],
        ["", *["H1", "H2"] * 2 * count],
        ["North", *["110", "", "130", "140"] * count],
        ["South", *["210", "220", "", "240"] * count],
    ]
    style = [("ALIGN", (1, 0), (-1, -1), align), ("SPAN", (0, 0), (0, 2))]
    style += [("SPAN", (at, 0), (at + 3, 0)) for at in range(1, 4 * count, 4)]
    style += [("SPAN", (at, 1), (at + 1, 1)) for at in range(1, 4 * count, 2)]
    return text_of("a.pdf", built(platypus.Table(rows, style=style))).splitlines()


@pytest.mark.parametrize("align", ["LEFT", "CENTER"])
def test_three_rows_of_header_become_one(align):
    header, _, north, _ = with_three_rows_of_header(["In", "Out"], align)
    assert header == (
        "| Zone | In 2023 H1 | In 2023 H2 | In 2024 H1 | In 2024 H2 "
        "| Out 2023 H1 | Out 2023 H2 | Out 2024 H1 | Out 2024 H2 |"
    )
    assert north == "| North | 110 |  | 130 | 140 | 110 |  | 130 | 140 |"


def test_a_single_heading_comes_before_its_table():
    assert with_three_rows_of_header(["Sales"], "CENTER")[:3] == [
        "Sales",
        "",
        "| Zone | 2023 H1 | 2023 H2 | 2024 H1 | 2024 H2 |",
    ]


def printed_as_a_sheet(rows, headings=()):
    """As LibreOffice Calc prints: words set left, and figures set right."""
    page = Canvas(io.BytesIO())
    for x, heading in headings:
        page.drawCentredString(x, 715, heading)
    for y, row in enumerate(rows):
        for x, cell in enumerate(row.split(",")):
            if cell.isdigit():
                page.drawRightString(126 + 80 * x, 700 - 15 * y, cell)
            else:
                page.drawString(50 + 80 * x, 700 - 15 * y, cell)
    return page.getpdfdata()


def test_names_of_three_lines_keep_their_values():
    rows = [",Opening,Units,Closing", "Item,stock,sold in,stock", "name,count,May,count"]
    text = text_of("a.pdf", printed_as_a_sheet([*rows, "Drum,10,,3", "Can,4,5,"]))
    assert text.splitlines()[-2:] == ["| Drum | 10 |  | 3 |", "| Can | 4 | 5 |  |"]


def test_headings_whose_columns_cannot_be_told_are_named_and_move_no_value():
    rows = ["Item,Net,Gross,Empty,Full", ",EUR,EUR,kg,kg", "Drum,10,,3,90", "Can,4,5,,20"]
    document, warning = loaded("a.pdf", printed_as_a_sheet(rows, [(208, "Price"), (368, "Mass")]))
    assert document.text.startswith("Price Mass\n\n| Item | Net | Gross | Empty | Full |")
    assert document.text.endswith("| Drum | 10 |  | 3 | 90 |\n| Can | 4 | 5 |  | 20 |")
    assert (warning.source, warning.warning) == ("a.pdf, page 1", True)
    assert "headings whose columns cannot be told" in warning.reason


def test_a_printed_sheet_with_a_note_and_units_keeps_its_columns():
    page = Canvas(content := io.BytesIO())
    words = [(50, 730, "Date:"), (150, 730, "May"), (50, 700, "Item"), (110, 700, "Size")]
    words += [(190, 700, "Price"), (110, 680, "mm"), (190, 680, "EUR")]
    words += [(50, 660, "Lock"), (160, 660, "80"), (240, 660, "25")]
    for x, y, text in words:
        page.drawString(x, y, text)
    page.save()
    assert text_of("a.pdf", content.getvalue()).splitlines()[2::2] == [
        "| Item | Size | Price |",
        "|  | mm | EUR |",
    ]


def test_a_letter_that_is_filled_in_from_another_font_keeps_its_place():
    page = Canvas(content := io.BytesIO())
    page.addLiteral("BT /F1 12 Tf 50 700 Td [(It costs ) -556 (5 a day.)] TJ ET")
    page.setFont("Times-Roman", 12)
    page.drawString(50 + page.stringWidth("It costs ", "Helvetica", 12), 700, "\xa3")
    page.save()
    assert text_of("a.pdf", content.getvalue()) == "It costs £5 a day."


def test_a_cell_that_wraps_with_words_usual_line_spacing_is_one_cell():
    page = Canvas(content := io.BytesIO())
    cells = [(50, 700, "Item"), (200, 700, "Note"), (50, 670, "Nails"), (200, 670, "sold only")]
    cells += [(200, 651, "by the box"), (50, 621, "Nuts"), (200, 621, "new")]
    for x, y, text in cells:
        page.drawString(x, y, text)
    page.save()
    lines = text_of("a.pdf", content.getvalue()).splitlines()
    assert lines[2:] == ["| Nails | sold only by the box |", "| Nuts | new |"]


def test_two_tables_with_a_line_between_them_keep_their_own_columns():
    page = Canvas(content := io.BytesIO())
    for top, lefts in ((700, (50, 130, 260, 390)), (620, (50, 195, 325, 455))):
        for at, row in enumerate(STATEMENT):
            for left, cell in zip(lefts, row, strict=True):
                page.drawString(left, top - 20 * at, cell)
        page.drawString(50, top - 60, "Next:")
    page.save()
    assert text_of("a.pdf", content.getvalue()).count(AS_MARKDOWN) == 2


def test_a_list_below_a_table_without_lines_is_no_part_of_it():
    page = Canvas(content := io.BytesIO())
    for at, row in enumerate(STATEMENT):
        for column, text in enumerate(row):
            page.drawString(70 + 120 * column, 700 - 20 * at, text)
    for at, text in enumerate(["Open it", "Send it"]):
        page.drawString(70, 640 - 20 * at, f"{at + 1}.")
        page.drawString(105, 640 - 20 * at, text)
    page.save()
    assert text_of("a.pdf", content.getvalue()) == f"{AS_MARKDOWN}\n\n1. Open it\n2. Send it"


def test_pages_with_comments_are_named():
    page = Canvas(content := io.BytesIO())
    page.drawString(70, 700, "Terms.")
    page.linkURL("https://shop.example", (70, 700, 90, 710))
    page.showPage()
    page.textAnnotation("Too low", (70, 700, 90, 710))
    page.showPage()
    page.save()
    document, warning = loaded("a.pdf", content.getvalue())
    assert (document.text, warning.source) == ("Terms.", "a.pdf, comments on page 2")


def test_columns_of_prose_and_lists_are_not_tables(printed):
    assert printed["columns"].split() == PROSE.split()
    assert printed["spaced"] == "Some bold words.\nWIDE TITLE"
    assert printed["list"] == "1. Open it\n2. Fill it in\n3. Send it"


@pytest.mark.parametrize(
    "style",
    [[], [GRID], [("INNERGRID", *GRID[1:])], [("BOX", *GRID[1:]), ("LINEAFTER", *GRID[1:])]],
)
def test_a_table_between_paragraphs(style):
    before = platypus.Paragraph("It passes 10<super>4</super> in May, as the table below shows.")
    content = built(before, platypus.Table(STATEMENT, style=style), platypus.Paragraph("End."))
    assert text_of("a.pdf", content) == (
        f"It passes 10^4 in May, as the table below shows.\n\n{AS_MARKDOWN}\n\nEnd."
    )


@pytest.mark.parametrize("turned", [False, True])
def test_a_table_that_is_drawn_column_by_column(turned):
    canvas = Canvas(io.BytesIO())
    if turned:
        canvas.transform(0, 1, -1, 0, 590, 0)
    for x, column in enumerate(zip(*STATEMENT, strict=True)):
        for y, text in enumerate(column):
            canvas.drawString(50 + 100 * x, 500 - 20 * y, text)
    assert text_of("a.pdf", canvas.getpdfdata()) == AS_MARKDOWN


def test_a_merged_cell_stands_in_each_of_its_rows():
    rows = [["Zone", "Service", "Fee"], ["North", "Post", "4"], ["", "Express", "11"]]
    content = built(platypus.Table(rows, style=[GRID, ("SPAN", (0, 1), (0, 2))]))
    assert text_of("a.pdf", content).endswith("| North | Post | 4 |\n| North | Express | 11 |")


@pytest.mark.parametrize("style", [[], [GRID]])
def test_a_table_keeps_its_header_on_later_pages(style):
    rows = STATEMENT[:2] + [STATEMENT[2]] * 90
    pages = text_of("a.pdf", built(platypus.Table(rows, style=style))).split("\n\n")
    header, _, _, paid_out = AS_MARKDOWN.splitlines()
    assert [page.splitlines()[0] for page in pages] == [header] * 3
    assert "\n".join(pages).count(paid_out) == 90


def test_filled_fields_follow_their_labels():
    canvas = Canvas(io.BytesIO())
    form = canvas.acroForm
    for y, label in zip(range(700, 0, -60), ["Item", "Insured", "Size", "Pay by"], strict=False):
        canvas.drawString(50, y, label)
    form.textfield("Walnut sideboard", name="f1", tooltip="Item", x=200, y=695, height=18)
    form.textfield("", name="blank", x=400, y=695, height=18)
    form.textfield("hunter2", name="pin", fieldFlags="password", x=400, y=300)
    form.checkbox(True, name="insured", x=200, y=635)
    form.choice("l", name="size", options=[("Small", "s"), ("Large", "l")], x=200, y=575, height=18)
    for x, way in (200, "cash"), (250, "card"):
        form.radio(way, selected=way == "card", name="pay", x=x, y=515)
    canvas.showPage()
    assert text_of("a.pdf", canvas.getpdfdata()).splitlines() == [
        "Item [Item: Walnut sideboard]",
        "Insured [insured: checked]",
        "Size [size: Large]",
        "Pay by [pay: card]",
    ]


def test_a_box_is_checked_though_its_picture_has_another_name():
    canvas = Canvas(io.BytesIO())
    canvas.acroForm.checkbox(True, name="insured", x=200, y=635)
    canvas.showPage()
    content = re.sub(rb"/Yes( \d+ 0 R)", rb"/on \1", canvas.getpdfdata())
    assert text_of("a.pdf", content) == "[insured: checked]"


def test_progress_is_reported_for_each_page():
    canvas, shares = Canvas(io.BytesIO()), []
    for _ in range(4):
        canvas.drawString(50, 50, "Text")
        canvas.showPage()
    (context := copy_context()).run(progress_listener.set, shares.append)
    context.run(loaded, "a.pdf", canvas.getpdfdata())
    assert shares == [0.25, 0.5, 0.75, 1]


def test_scanned_pages_are_named_even_when_stamped_and_blank_ones_are_not():
    canvas = Canvas(io.BytesIO())
    for text, is_scan in ("Cover", False), ("", True), ("Page 3", True), ("", False), ("", True):
        if is_scan:
            canvas.drawImage(ImageReader(Image.new("L", (2, 2))), 0, 0, 595, 842)
        canvas.drawString(50, 50, text)
        canvas.showPage()
    document, warning = loaded("a.pdf", canvas.getpdfdata())
    assert document.text == "Cover\n\nPage 3"
    assert (warning.source, warning.warning) == ("a.pdf, pages 2-3, 5", True)
