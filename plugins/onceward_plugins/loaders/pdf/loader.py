"""A PDF as one document: its lines, its tables as Markdown, and its filled fields."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import groupby
from typing import Any, BinaryIO

import pypdfium2
import pypdfium2.raw as pdfium

from onceward.api.knowledge.v1.document_pb2 import Document, Rejection
from onceward.documents import report_progress
from onceward_plugins.loaders.pdf.aligned import aligned_tables
from onceward_plugins.loaders.pdf.columns import has_digit
from onceward_plugins.loaders.pdf.direction import RIGHT_TO_LEFT
from onceward_plugins.loaders.pdf.forms import has_comments, with_fields
from onceward_plugins.loaders.pdf.geometry import LINE_END_HYPHEN, Grid, Span, Table
from onceward_plugins.loaders.pdf.ruled import read_rules, ruled_tables
from onceward_plugins.loaders.pdf.spans import read_spans, turns_of
from onceward_plugins.loaders.pdf.touching import parted_cells
from onceward_plugins.loaders.plain import MAX_FILE_BYTES, numbered, read_whole, without_text
from onceward_plugins.loaders.tables import Cell, to_markdown

_pdfium = threading.Lock()
"""PDFium is not thread-safe, even across documents."""

# A scan may bear this much real text: a page number, or a scanner's stamp.
_STAMP_CHARACTERS = 200
# More shapes than this may be text that was turned into outlines.
_DECORATIONS = 10
# The lines of footer and header that may stand between two parts of a table.
_MARGIN_LINES = 4

Block = str | Table


def load_pdf(file: BinaryIO) -> Iterator[Document | Rejection]:
    content = read_whole(file, MAX_FILE_BYTES)
    pages: list[list[Block]] = []
    scanned, commented = [], []
    doubtful: dict[str, list[int]] = {}
    with _pdfium, closing(pypdfium2.PdfDocument(content)) as pdf:
        title, form = pdf.get_metadata_value("Title"), pdf.get_formtype()
        pdf.init_forms(pdfium.FPDF_FORMFILLINFO(version=2))
        for number, page in enumerate(pdf, 1):
            with closing(page):
                quarters = turns_of(text_page := page.get_textpage())
                rules = read_rules(page, quarters)
                spans = read_spans(text_page, quarters, rules.down)
                if _is_scan(page, spans):
                    scanned.append(number)
                if has_comments(page):
                    commented.append(number)
                blocks = _blocks(rules, with_fields(page, quarters, spans))
            tables = (block for block in blocks if isinstance(block, Table))
            for doubt in dict.fromkeys(doubt for table in tables for doubt in table.doubts):
                doubtful.setdefault(doubt, []).append(number)
            pages.append(_with_header_carried(blocks, pages[-1]) if pages else blocks)
            report_progress(number / len(pdf))
    if not (text := "\n\n".join(filter(None, map(_text, pages)))):
        raise ValueError("It has no text. If it is a scan, put it through OCR first")
    yield Document(title=title, text=text)
    if scanned:
        yield without_text("page", scanned)
    if commented:
        source = f"comments on {numbered('page', commented)}"
        yield Rejection(source=source, reason="They are not read.", warning=True)
    for doubt, numbers in doubtful.items():
        yield Rejection(source=numbered("page", numbers), reason=doubt, warning=True)
    if form == pdfium.FORMTYPE_XFA_FULL:
        reason = "XFA forms are not read. Print it to a PDF first."
        yield Rejection(source="its form", reason=reason, warning=True)


def _is_scan(page: Any, spans: Sequence[Span]) -> bool:
    """Whether it shows something, but has little or no text for it. A blank page is no scan."""
    if not spans:
        drawn = page.get_objects([pdfium.FPDF_PAGEOBJ_IMAGE, pdfium.FPDF_PAGEOBJ_PATH])
        kinds = [each.type for each in drawn]
        return pdfium.FPDF_PAGEOBJ_IMAGE in kinds or len(kinds) > _DECORATIONS
    if sum(len(span.text) for span in spans) > _STAMP_CHARACTERS:
        return False
    images = [each.get_bounds() for each in page.get_objects([pdfium.FPDF_PAGEOBJ_IMAGE])]
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in images)
    return bool(covered > page.get_width() * page.get_height() / 3)


def _blocks(rules: Grid, spans: Sequence[Span]) -> list[Block]:
    """Lines and tables, in the order of the page's content."""
    tables = ruled_tables(rules, spans)
    taken = {span for table in tables for span in table.spans}
    parted = parted_cells([span for span in spans if span not in taken])
    spans = [cell for span in spans for cell in parted.get(span, [span])]
    tables += aligned_tables([span for span in spans if span not in taken])
    table_of = {span: table for table in tables for span in table.spans}
    # Not at its first span: a heading over the table may be drawn after the cell in its corner.
    places = {sorted(t.spans, key=lambda span: span.order)[len(t.spans) // 2] for t in tables}
    blocks: list[list[Span] | Table] = []
    for span in spans:
        if table := table_of.get(span):
            if span in places:
                blocks.append(table)
        elif blocks and isinstance(line := blocks[-1], list) and line[-1].is_level_with(span):
            line.append(span)
        else:
            blocks.append([span])
    return [b if isinstance(b, Table) else " ".join(span.text for span in b) for b in blocks]


def _with_header_carried(blocks: list[Block], previous: Sequence[Block]) -> list[Block]:
    """Gives a table that runs on from the previous page the header that it had there."""
    lines = [*reversed(previous[-_MARGIN_LINES:])], blocks[:_MARGIN_LINES]
    earlier, table = (next((b for b in each if isinstance(b, Table)), None) for each in lines)
    if not (earlier and table) or not any(map(has_digit, table.rows[0])):
        return blocks
    places = [
        [at for at, above in enumerate(earlier.columns) if _overlap(above, column)]
        for column in table.columns
    ]
    own = {found[0]: at for at, found in enumerate(places) if len(found) == 1}
    if len(own) < len(places) or table.rows[0] == earlier.rows[0]:
        return blocks
    width = range(len(earlier.columns))
    rows = [[row[own[at]] if at in own else Cell("") for at in width] for row in table.rows]
    continued = Table([earlier.rows[0], *rows], earlier.columns, table.spans)
    return [continued if block is table else block for block in blocks]


def _overlap(one: tuple[float, float], other: tuple[float, float]) -> bool:
    return min(one[1], other[1]) - max(one[0], other[0]) > 3


def _text(blocks: Sequence[Block]) -> str:
    parts = []
    for are_lines, same in groupby(blocks, lambda block: isinstance(block, str)):
        texts = (block if isinstance(block, str) else _markdown(block) for block in same)
        parts.append(("\n" if are_lines else "\n\n").join(texts))
    whole = "\n\n".join(parts)
    return re.sub(rf"{LINE_END_HYPHEN}[ \n](?=\w)", "", whole).replace(LINE_END_HYPHEN, "-").strip()


def _markdown(table: Table) -> str:
    is_right_to_left = all(RIGHT_TO_LEFT.search(c.text) for c in table.rows[0] if c.text)
    return to_markdown([row[::-1] for row in table.rows] if is_right_to_left else table.rows)
