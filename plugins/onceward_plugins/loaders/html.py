"""HTML as Markdown."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any, BinaryIO

from bs4 import BeautifulSoup, Tag
from bs4.dammit import EncodingDetector
from markdownify import MarkdownConverter
from soupsieve import SelectorSyntaxError

from onceward.api.knowledge.v1.document_pb2 import Document, Rejection
from onceward.text import WESTERN, encoding_of
from onceward_plugins.loaders import scripts
from onceward_plugins.loaders.numbering import written_number
from onceward_plugins.loaders.plain import from_markdown, read_whole, warn_if_guessed
from onceward_plugins.loaders.tables import Cell, spread, to_markdown

_NOT_CONTENT = ["title", "script", "style", "template", "noscript", "nav", "svg", "annotation"]
# markdownify does not know these, and would run their text into the next.
_BLOCKS = "address aside center details fieldset figure footer form header legend main summary"
_STYLED = re.compile(
    r"vertical-align\s*:\s*(?:(?P<sup>super)|(?P<sub>sub))\b"
    r"|text-decoration[-\w\s]{0,20}:[\w\s]{0,40}(?P<s>line-through)",
    re.IGNORECASE,
)
_MATH = {
    "msup": "{}^({})",
    "msub": "{}_({})",
    "msubsup": "{}_({})^({})",
    "mfrac": "({})/({})",
    "msqrt": "√({whole})",
    "mroot": "({})^(1/({}))",
}
_LIST_TYPES = {"a": "lowerLetter", "A": "upperLetter", "i": "lowerRoman", "I": "upperRoman"}
# Browsers read all of these as Windows-1252.
_WESTERN_LABEL = re.compile(r"iso[-_]?8859-?1|latin-?1|(us-)?ascii")
_SECTIONS = ["thead", "tbody", "tfoot", "table"]
_MAX_SPAN = 1000
_MAX_STYLE_RULES = 50


def load_html(file: BinaryIO) -> Iterator[Document | Rejection]:
    content = read_whole(file)
    declared = EncodingDetector.find_declared_encoding(content, is_html=True) or "utf"
    # An editor that saves a page in a code page leaves its declaration of Unicode as it was.
    code_page = "" if declared.startswith("utf") else declared
    code_page = WESTERN if _WESTERN_LABEL.fullmatch(code_page) else code_page
    yield from_html(content.decode(encoding := encoding_of(content, code_page)))
    if not code_page:
        yield from warn_if_guessed(encoding)


def from_html(markup: str) -> Document:
    page = BeautifulSoup(markup, "lxml")
    title = page.title.get_text().strip() if page.title else ""
    _apply_styles(page)
    for element in page(_NOT_CONTENT):
        element.extract()
    for element in page(_BLOCKS.split()):
        element.name = "div"
    _unwrap_layout_tables(page)
    _flatten_equations(page)
    _write_labels(page)
    converter = _Converter(
        heading_style="atx", escape_underscores=False, escape_asterisks=False, strip=["a"]
    )
    return from_markdown(scripts.resolve(converter.convert_soup(page)).strip(), title)


def _apply_styles(page: BeautifulSoup) -> None:
    """Word processors export a superscript, or text that is struck out, as a styled `span`."""
    styled = [(each, _STYLED.search(str(each["style"]))) for each in page.find_all(style=True)]
    rules = [rule for sheet in page("style") for rule in sheet.get_text().split("}")]
    for rule in list(filter(_STYLED.search, rules))[:_MAX_STYLE_RULES]:
        with suppress(SelectorSyntaxError, NotImplementedError):
            selector = rule.rpartition("{")[0]
            styled += [(each, _STYLED.search(rule)) for each in page.select(selector)]
    for element, style in styled:
        if style and element.name in ("span", "a", "small", "font"):
            element.name = str(style.lastgroup)


def _flatten_equations(page: BeautifulSoup) -> None:
    """MathML marks the parts of a power or a fraction only by their order."""
    for element in reversed(page(list(_MATH))):
        parts = [each.get_text().strip() for each in element.find_all(recursive=False)]
        with suppress(IndexError):
            element.string = _MATH[element.name].format(*parts, whole="".join(parts))


def _write_labels(page: BeautifulSoup) -> None:
    """Markdown counts only upwards and in digits, so clause (b) would become clause 2."""
    for items in page.select("ol[type]:not([type='1']), ol[reversed], ol:has(> li[value])"):
        entries, step = items("li", recursive=False), -1 if items.has_attr("reversed") else 1
        number = _number(items, "start", len(entries) if step < 0 else 1)
        for entry in entries:
            number = _number(entry, "value", number)
            label = written_number(number, _LIST_TYPES.get(str(items.get("type")), ""))
            first = next((each for each in entry.contents if str(each).strip()), None)
            line = first if isinstance(first, Tag) and first.name == "p" else entry
            line.insert(0, f"{label}. ")
            entry.name, number = "div", number + step
        items.name = "div"


def _unwrap_layout_tables(page: BeautifulSoup) -> None:
    """A table of one row or one column only lays the page out."""
    for table in page("table"):
        rows = [(row, _cells_of(row)) for row in _rows_of(table)]
        is_grid = len(rows) > 1 and any(len(cells) > 1 for _, cells in rows)
        if not is_grid or table.get("role") == "presentation":
            for element in [table, *(each for row, cells in rows for each in (row, *cells))]:
                element.name = "div"


class _Converter(MarkdownConverter):
    """markdownify calls `convert_TAG` with each element and its content, innermost first."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._content: dict[int, str] = {}
        """Of each cell and caption, by the element's identity."""

    def convert_sup(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return scripts.mark(text.strip("*") or text, "superscript")

    def convert_sub(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return scripts.mark(text.strip("*") or text, "subscript")

    def convert_strike(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return f"~~{text}~~" if text.strip() else text

    def convert_input(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        kind = str(el.get("type", "")).lower()
        if kind in ("checkbox", "radio"):
            return "[x] " if el.has_attr("checked") else "[ ] "
        if kind in ("hidden", "password", "submit", "button", "reset") or not el.get("value"):
            return ""
        return f" {el['value']} "

    def convert_select(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        options = el.find_all("option", selected=True) or el.find_all("option")
        return f" {', '.join(option.get_text().strip() for option in options)} "

    def convert_td(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        self._content[id(el)] = text.strip()
        return f" {text} "

    convert_th = convert_caption = convert_td

    def convert_tr(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return f"\n\n{text.strip()}\n\n"

    def convert_table(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        rows = sorted(_rows_of(el), key=lambda row: {"thead": 0, "tfoot": 2}.get(_section(row), 1))
        sections = (
            list(each) for _, each in groupby(rows, lambda row: id(row.find_parent(_SECTIONS)))
        )
        grid = spread(
            [self._cells(row, len(each) - at) for each in sections for at, row in enumerate(each)]
        )
        captions = [self._content.get(id(each), "") for each in el("caption", recursive=False)]
        return "\n\n".join(["", *captions, to_markdown(grid), ""])

    def _cells(self, row: Tag, rows: int) -> list[Cell]:
        """`rows` are left in its section, which no cell reaches beyond."""
        return [
            Cell(
                self._content.get(id(cell), ""),
                min(_number(cell, "rowspan") or rows, rows),  # 0 reaches to the end.
                min(_number(cell, "colspan") or 1, _MAX_SPAN),
                is_header=cell.name == "th" or _section(row) == "thead",
            )
            for cell in _cells_of(row)
        ]


def _rows_of(table: Tag) -> list[Tag]:
    return [row for row in table("tr") if row.find_parent("table") is table]


def _cells_of(row: Tag) -> list[Tag]:
    return [cell for cell in row(["td", "th"]) if cell.find_parent("tr") is row]


def _section(row: Tag) -> str:
    return row.parent.name if row.parent else ""


def _number(element: Tag, attribute: str, default: int = 1) -> int:
    number = re.match(r"\s*(\d{1,6})", str(element.get(attribute, "")))
    return int(number[1]) if number else default
