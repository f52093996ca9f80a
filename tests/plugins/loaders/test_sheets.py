import io
from datetime import date

import openpyxl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont

from onceward.documents import MAX_DOCUMENT_BYTES
from tests.support.documents import doc, loaded, saved, text_of

TABLE = "item,mass,cost\nnail,2,0.10\nbolt,9,0.25\n"
ROWS = "item: nail; mass: 2; cost: 0.10\n\nitem: bolt; mass: 9; cost: 0.25"


def workbook(*rows):
    book = openpyxl.Workbook()
    book.active.title = "Stock"
    for row in rows:
        book.active.append(row)
    return book


POLISH = "Zwrot pieniędzy następuje w ciągu czternastu dni od złożenia zamówienia"
CHINESE = "我們會在收到您的申請之後的十四天內退款。如果有問題請與我們的客戶服務中心聯絡"


@pytest.mark.parametrize("suffix", ["csv", "txt", "md", "html"])
@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        *((each, "Türgriff 12€") for each in ("cp1252", "utf-16", "utf-16-be", "utf-8-sig")),
        *(("cp1252", each) for each in ("Tea costs £2.50", "Zoë", "café", "“Fine” in São Paulo")),
        *(("cp1252", each) for each in ("Price: £5", "Acme® at 20 °C", "10 µg ±0.5")),
        *((each, f"{POLISH} {CHINESE}") for each in ("utf-8", "utf-16-le", "utf-32", "utf-32-be")),
    ],
)
def test_text_is_the_same_in_unicode_and_in_windows_1252(suffix, encoding, text):
    document, *warnings = loaded(f"a.{suffix}", text.encode(encoding))
    assert document.text == text
    guesses = [each.warning and "save it as UTF-8" in each.reason for each in warnings]
    assert guesses == [True] * (not encoding.startswith("utf"))


ORDERS = "order,city\n" + "1,shipped to the warehouse in the United States\n" * 500


@pytest.mark.parametrize("suffix", ["csv", "txt", "md", "html", "jsonl"])
@pytest.mark.parametrize(
    "content",
    [
        POLISH.encode("cp1250"),
        "Дверная ручка и замок".encode("cp1251"),
        "ご注文の商品は三日以内にお届けします".encode("cp932"),
        "東京都の請求書".encode("iso-2022-jp"),
        CHINESE.encode("big5"),
        *("Die Größe der Türen ändert sich".encode(each) for each in ("cp850", "mac-roman")),
    ],
    ids=["Polish", "Russian", "Japanese", "Japanese mail", "Chinese", "DOS", "Mac"],
)
def test_any_other_code_page_is_refused(suffix, content):
    (refusal,) = loaded(f"a.{suffix}", content)
    assert not refusal.warning
    assert "letters cannot be told. Save it as UTF-8" in refusal.reason


@pytest.mark.parametrize(
    "content",
    [
        f"{ORDERS}2,Łódź\n3,Białystok\n".encode("cp1250"),
        "1,源碼".encode("big5"),
        "café, naïve\n".encode() * 20 + "été".encode("cp1252"),
    ],
    ids=["late names", "two characters", "two encodings"],
)
def test_text_that_passes_for_windows_1252_is_not_misread_in_silence(content):
    *_, warning = loaded("a.csv", content)
    assert "read as Windows-1252. If letters are wrong, save it as UTF-8" in warning.reason


@pytest.mark.parametrize("city", ["Zürich", "Besançon", "London (£)"])
def test_one_western_name_late_in_an_english_table_is_read(city):
    document, _ = loaded("a.csv", f"{ORDERS}2,{city}\n".encode("cp1252"))
    assert document.text.endswith(f"city: {city}")


@pytest.mark.parametrize(
    ("label", "encoding", "text"),
    [
        ("windows-1250", "cp1250", "Łódź"),
        ("latin1", "cp1252", "“5 €”"),
        ("iso-2022-jp", "iso-2022-jp", "東京"),
        ("windows-1250", "utf-8", "Łódź"),
    ],
)
def test_a_page_is_read_in_the_code_page_that_it_declares_unless_it_is_unicode(
    label, encoding, text
):
    assert text_of("a.html", f'<meta charset="{label}">\n{text}'.encode(encoding)) == text


@pytest.mark.parametrize(
    ("above", "captions"),
    [
        ("Prices\n", "Prices"),
        ("Prices,,\n,,\n", "Prices"),
        ("Prices, May\nExported by,Ann\n", "Prices May\n\nExported by Ann"),
        ("Exported:,2024-05-01,Ann\n", "Exported: 2024-05-01 Ann"),
        ("Report,Prices,Draft\n\n", "Report Prices Draft"),
        ("Exported,2024-05-01,Ann\n", "Exported 2024-05-01 Ann"),
        ("# made by tool 2, in May\n", "# made by tool 2 in May"),
    ],
)
def test_what_stands_above_the_header_is_a_caption(above, captions):
    assert text_of("a.csv", above + TABLE) == f"{captions}\n\n{ROWS}"


@pytest.mark.parametrize(
    ("content", "last"),
    [
        ("item,mass,cost\n,kg,EUR\nnail,2,1", "item: nail; mass (kg): 2; cost (EUR): 1"),
        ("item,mass\n[-],[kg]\nnail,2", "item: nail; mass (kg): 2"),
        ("time,mass\ns,kg\n1,2", "time (s): 1; mass (kg): 2"),
        ("item,mass\nnail,n/a\nbolt,2", "item: bolt; mass: 2"),
        ("item,mass\nnail,heavy\nbolt,2\nnut,3", "item: nut; mass: 3"),
        ("name,city\nAnn,Rome\n\nBob,Oslo\nCy,Nice", "name: Cy; city: Nice"),
        ("Author,Ann\nDate,2024-05-01\n\nitem,cost\nnail,2\nnut,3", "item: nut; cost: 3"),
        ("region,2023,2024\nNorth,1,2", "region: North; 2023: 1; 2024: 2"),
        (",in,out\nMay,1,2", "May; in: 1; out: 2"),
        (",2023,,2024,\nr,a,b,a,b\nN,1,2,3,4", "r: N; 2023 a: 1; 2023 b: 2; 2024 a: 3; 2024 b: 4"),
        ("item;cost\nnail, small;1,5\nnut;2,5", "item: nut; cost: 2,5"),
        (TABLE + "\nStaff\nname,age\nAnn,41", "name: Ann; age: 41"),
    ],
)
def test_a_value_is_given_the_name_of_its_column(content, last):
    assert text_of("a.csv", content).split("\n\n")[-1] == last


def test_a_workbook_reads_as_excel_shows_it():
    power = CellRichText("10", TextBlock(InlineFont(vertAlign="superscript"), "4"))
    book = workbook(
        ["Spring stock"],
        ["Zone", "Code", "Tax", "Price", "Since", "Count", "Sum"],
        ["North", 42, 0.075, 1234.5, date(2024, 5, 1), power, "=D3*2"],
        [None, 7, None, -2, None, 0.1 + 0.2, True],
    )
    sheet = book.active
    sheet.merge_cells("A1:G1")
    sheet.merge_cells("A3:A4")
    for column, shown in {"B": "00000", "C": "0.0%", "D": '#,##0.00\\ "€"'}.items():
        for cell in sheet[column]:
            cell.number_format = shown
    book.create_sheet("Salaries").sheet_state = "hidden"
    book["Salaries"].append(["secret"])
    book.create_sheet("Empty")
    book.create_sheet("Notes")["C5"] = "Count in May."

    document, hidden = sorted(loaded("a.xlsx", saved(book)), key=lambda x: hasattr(x, "reason"))
    assert document.text.split("\n\n") == [
        "# Stock",
        "Spring stock",
        "Zone: North; Code: 00042; Tax: 7.5%; Price: 1234.50 €; Since: 2024-05-01; Count: 10^4; "
        "Sum: =D3*2",
        "Zone: North; Code: 00007; Price: -2.00 €; Count: 0.3; Sum: TRUE",
        "# Notes",
        "Count in May.",
    ]
    assert (hidden.source, hidden.warning) == ("a.xlsx, sheet Salaries", True)


def test_hidden_rows_and_columns_are_left_out_and_named():
    rows = ["Ann", 90, 9, "Sales"], ["Bob", 70, 7, "Board"], ["Cy", 50, 5, "Shop"]
    sheet = (book := workbook(["Name", "Salary", "Bonus", "Team"], *rows)).active
    sheet.column_dimensions.group("B", "C", hidden=True)
    sheet.row_dimensions[3].hidden = True
    *warnings, document = loaded("a.xlsx", saved(book))
    assert document.text == "# Stock\n\nName: Ann; Team: Sales\n\nName: Cy; Team: Shop"
    assert [(each.source, each.warning) for each in warnings] == [
        ("a.xlsx, sheet Stock, row 3", True),
        ("a.xlsx, sheet Stock, columns 2-3", True),
    ]


def test_hiding_the_audience_column_opens_no_record():
    book = workbook(["id", "text", "audience"], ["a", "Salaries", "ann"])
    book.active.column_dimensions["C"].hidden = True
    (refusal,) = loaded("a.xlsx", saved(book))
    assert "hides its `audience` column" in refusal.reason


def test_merged_headers_of_a_workbook_are_joined():
    book = workbook(["Zone", "Fee", None], [None, "Day", "Night"], ["North", 1, 2])
    book.active.merge_cells("A1:A2")
    book.active.merge_cells("B1:C1")
    assert text_of("a.xlsx", saved(book)) == "# Stock\n\nZone: North; Fee Day: 1; Fee Night: 2"


def test_a_header_of_three_rows_is_joined():
    book = workbook(
        ["Zone", "Sales"], [None, 2023, None, 2024], [None, *["H1", "H2"] * 2], ["N", 1, 2, 3, 4]
    )
    for cells in "A1:A3", "B1:E1", "B2:C2", "D2:E2":
        book.active.merge_cells(cells)
    assert text_of("a.xlsx", saved(book)) == (
        "# Stock\n\nZone: N; Sales 2023 H1: 1; Sales 2023 H2: 2; Sales 2024 H1: 3; Sales 2024 H2: 4"
    )


def test_levels_of_columns_as_pandas_writes_them():
    content = ",In,In,Out,Out\n,2023,2023,2024,2024\n,H1,H2,H1,H2\nZone,,,,\nN,1,2,3,4\n"
    assert text_of("a.csv", content) == (
        "Zone\n\nN; In 2023 H1: 1; In 2023 H2: 2; Out 2024 H1: 3; Out 2024 H2: 4"
    )


def test_a_line_break_that_was_pasted_from_word():
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        book.add_worksheet("Notes").write("A1", "Open\vdaily")
    assert text_of("a.xlsx", content.getvalue()) == "# Notes\n\nOpen\ndaily"


def test_a_sheet_of_records_keeps_its_audiences():
    book = workbook(["ID", "Text", "Audience"], [1, "Pay", "ann"], [None, "No id"])
    record, bad = loaded("a.xlsx", saved(book))
    assert (record, bad.source) == (doc("1", "Pay", users=["ann"]), "a.xlsx, sheet Stock, row 3")


def test_a_table_too_large_for_one_document_comes_in_parts():
    cell = "x" * (MAX_DOCUMENT_BYTES // 3)
    parts = loaded("a.csv", "n,word\n" + "".join(f"{n},{cell}\n" for n in range(3)))
    assert [(part.id, part.text[:4]) for part in parts] == [
        ("a.csv", "n: 0"),
        ("a.csv (part 2)", "n: 2"),
    ]


CONTROLS = "".join(map(chr, [*range(7), 14, *range(16, 26)]))


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters=f"{CONTROLS}\ufeff")))
def test_utf_8_is_never_taken_for_another_encoding(text):
    assert loaded("a.txt", text)[-1].text == text


CELLS = st.sampled_from(["", "", "nail", "kg", "(m)", "Note:", "7", "2024", "2024-05-01", "n/a"])


@given(st.lists(st.lists(CELLS, max_size=4), max_size=8))
def test_whatever_is_taken_for_the_header_no_figure_is_lost(rows):
    rows = [*rows, ["last", "1"]]
    text = text_of("a.csv", "\n".join(map(",".join, rows)))
    assert "last" in text
    assert all(cell in text for row in rows for cell in row if cell[:1].isdigit())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,text,Price,note,audience\n1,Tea,2.50,, ann \n"),
        ("a.jsonl", '{"id": 1, "text": "Tea", "Price": 2.5, "note": {}, "audience": [" ann "]}'),
        ("a.jsonl", '{"id": 1, "text": "Tea", "Price": false, "audience": ["ann"]}'),
    ],
)
def test_the_fields_of_records_that_are_not_read_are_named(name, content):
    record, warning = loaded(name, content)
    assert record == doc("1", "Tea", users=["ann"])
    assert (warning.source, warning.warning) == (f"{name}, the fields `Price`", True)


def test_the_zero_that_xlsxwriter_stores_for_a_formula_is_not_its_result():
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        sheet = book.add_worksheet("Stock")
        sheet.write_row(0, 0, ["item", "left", "total", "given"])
        sheet.write_row(1, 0, ["nail", 0, "=B2+2"])
        sheet.write_formula("D2", "=B2+5", value=5)
    assert text_of("a.xlsx", content.getvalue()).endswith("left: 0; total: =B2+2; given: 5")


def test_the_first_row_of_a_sheet_without_a_header_is_data():
    content = "2024-05-01,Harbour,250.00\n2024-05-02,Quay,30.00\n"
    assert text_of("a.csv", content) == "2024-05-01; Harbour; 250.00\n\n2024-05-02; Quay; 30.00"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["1,2\n", "Да\n", "Привет", "مرحبا", "สวัสดี"])
def test_unicode_that_is_too_short_to_tell_is_refused(text, encoding):
    (refusal,) = loaded("a.txt", text.encode(encoding))
    assert not refusal.warning
    assert "UTF-16 without a byte order mark. Save it as UTF-8" in refusal.reason


@pytest.mark.parametrize(
    "text", ['<meta charset="koi8-r">', "# coding: cp1252", "\x1b[1mok\x1b[0m"]
)
def test_ascii_is_read_whatever_code_page_or_colours_it_mentions(text):
    assert text_of("a.txt", text) == text


def test_the_fence_around_a_table_is_no_row():
    assert text_of("a.csv", f"```csv\n{TABLE}```\n") == ROWS
    code = "```\nx\n```\n."
    assert loaded("a.csv", f'```\nid,text\n1,"{code}"\n```') == [doc("1", code)]


@pytest.mark.parametrize("below", ["", "nut,small", 'nut,"small, new"'])
def test_a_stray_quotation_mark_does_not_swallow_the_rows_below(below):
    (refusal,) = loaded("a.csv", f'item,note\npipe,"big\n{below}')
    assert refusal.reason == "A quotation mark on line 2 is not closed."


@pytest.mark.parametrize(
    ("content", "last"),
    [
        ("Preis\n2\n-1,50\n1.200,75 €\n", "Preis: 1.200,75 €"),
        ("Sales\nyear,units\n2024,150\n", "year: 2024; units: 150"),
    ],
)
def test_a_decimal_comma_does_not_split_a_single_column(content, last):
    assert text_of("a.csv", content).splitlines()[-1] == last


@pytest.mark.parametrize(
    "rows",
    [
        '1,"Big pipe,3\n2,Nut,4\n5,Pipe 12",7',
        'a,"Big pipe,3\n\nb,Nut,12"',
        '"1,5","Big pipe,3\n2,Nut,4\n5,Pipe 12","7,5"',
    ],
)
def test_two_stray_quotation_marks_that_join_rows_are_named(rows):
    _, warning = loaded("a.csv", f"code,item,size\n{rows}\n")
    assert (warning.source, warning.warning) == ("a.csv, lines 2-4", True)
    assert "each looks like a row" in warning.reason


@pytest.mark.parametrize("text", ["Dear Ann\nThanks, Bob", "One, two\nthree", "One\n\n2, 3, 4"])
def test_a_cell_of_several_lines_brings_no_warning(text):
    assert loaded("a.csv", f'id,text\n1,"{text}"\n') == [doc("1", text)]


def test_an_unread_column_without_a_name_is_given_by_its_number():
    _, warning = loaded("a.csv", ",id,text\n0,a,Tea\n")
    assert warning.source == "a.csv, the fields `column 1`"


@pytest.mark.parametrize("delimiter", ["\t", ","])
def test_quotation_marks_around_part_of_a_cell_are_text(delimiter):
    content = 'who,said,size\r\n"Ann","Hi" she said,"12"""\r\n'.replace(",", delimiter)
    assert text_of("a.csv", content) == 'who: Ann; said: "Hi" she said; size: 12"'
