"""Excel workbooks: each visible sheet as a table, with values as Excel shows them."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime, time, timedelta
from functools import partial
from itertools import islice
from textwrap import shorten
from typing import Any, BinaryIO
from zipfile import ZipFile

from openpyxl import load_workbook
from openpyxl.cell.rich_text import CellRichText

from onceward._internal.limits import MIB
from onceward.api.knowledge.v1.document_pb2 import Document, Rejection
from onceward.documents import report_progress
from onceward_plugins.loaders.headers import Row
from onceward_plugins.loaders.number_formats import formatted
from onceward_plugins.loaders.office import read_archive, unread_parts
from onceward_plugins.loaders.plain import numbered
from onceward_plugins.loaders.scripts import Position, join_runs
from onceward_plugins.loaders.sheets import in_parts, read_sheet
from onceward_plugins.loaders.xlsx_markup import SheetMarkup, read_markup, sheet_parts

_MAX_MARKUP_BYTES = 512 * MIB
_MAX_CELLS, _MAX_ROWS = 50_000_000, 1_048_576
# Of a sheet's stretch of the progress bar. The rest is for its cells.
_MARKUP_SHARE = 0.2
# How Excel writes a carriage return, and a line break that was pasted from Word.
_LINE_BREAK = re.compile("_x000[BD]_\n?")
_UNREAD = {
    "comments": (r"xl/comments.*\.xml", "comment"),
    "charts": (r"xl/charts/chart.*\.xml", "chart"),
    "text boxes": (r"xl/drawings/drawing.*\.xml", "t"),
    "SmartArt diagrams": (r"xl/diagrams/data.*\.xml", "t"),
}


def load_xlsx(file: BinaryIO) -> Iterator[Document | Rejection]:
    content = read_archive(file, "XLSX", _MAX_MARKUP_BYTES)
    archive = ZipFile(content)
    with closing(load_workbook(content, read_only=True, data_only=True, rich_text=True)) as book:
        yield from in_parts(_sheets(book.worksheets, archive))
    yield from unread_parts(archive, _UNREAD)


def _sheets(sheets: list[Any], archive: ZipFile) -> Iterator[str | Document | Rejection]:
    def report(start: float, stretch: float, share: float) -> None:
        report_progress((start + stretch * share) / len(sheets))

    parts = sheet_parts(archive)
    for done, sheet in enumerate(sheets):
        place = f"sheet {sheet.title}"
        if sheet.sheet_state == "visible":
            markup = read_markup(archive, parts[sheet.title], partial(report, done, _MARKUP_SHARE))
            rows = _rows(sheet, markup, partial(report, done + _MARKUP_SHARE, 1 - _MARKUP_SHARE))
            yield from read_sheet(rows, f"{place}, row", heading=sheet.title)
            yield from _hidden_parts(place, markup)
        else:
            yield Rejection(source=place, reason="Hidden sheets are not read.", warning=True)


def _hidden_parts(place: str, markup: SheetMarkup) -> Iterator[Rejection]:
    for unit, numbers in (("row", markup.hidden_rows), ("column", markup.hidden_columns)):
        if numbers:
            source = f"{place}, {shorten(numbered(unit, sorted(numbers)), 80, placeholder=' ...')}"
            reason = f"Hidden {unit}s are not read. To have them read, show them."
            yield Rejection(source=source, reason=reason, warning=True)


def _rows(sheet: Any, markup: SheetMarkup, on_progress: Callable[[float], None]) -> Iterator[Row]:
    if markup.last_row > _MAX_ROWS:
        raise ValueError(f"The sheet {sheet.title} has over {_MAX_ROWS:,} rows")
    corners = {corner for row in markup.merged.values() for corner in row.values()}
    merged: dict[tuple[int, int], str] = {}
    count = skipped = 0
    sheet.reset_dimensions()  # Some programs declare a smaller sheet than they write.
    # Past the last row, openpyxl would only warn of the features that it cannot write back.
    for number, cells in enumerate(islice(sheet.iter_rows(), markup.last_row), 1):
        texts = {
            at: _shown(cell.value, cell.number_format)
            for at, cell in enumerate(cells, 1)
            if cell.value is not None
        }
        texts |= {at: _shown(value) for at, value in markup.values.get(number, {}).items()}
        merged |= {(number, at): text for at, text in texts.items() if (number, at) in corners}
        if number in markup.hidden_rows:
            skipped += 1
        elif texts:
            texts |= {at: merged.get(top, "") for at, top in markup.merged.get(number, {}).items()}
            shown = [at for at in range(1, max(texts) + 1) if at not in markup.hidden_columns]
            if any(texts[at].lower() == "audience" for at in markup.hidden_columns & texts.keys()):
                raise ValueError(f"The sheet {sheet.title} hides its `audience` column. Show it")
            # A hidden row leaves no gap, which would be taken for the end of a table.
            yield Row(number - skipped, [texts.get(at, "") for at in shown], number)
        if (count := count + max([len(cells), *texts])) > _MAX_CELLS:
            raise ValueError(f"The sheet {sheet.title} has over {_MAX_CELLS:,} cells")
        on_progress(number / markup.last_row)


def _shown(value: Any, number_format: str = "General") -> str:
    if isinstance(value, CellRichText):
        value = join_runs((str(run), _position(run)) for run in value)
    if isinstance(value, str):
        return _LINE_BREAK.sub("\n", value).strip()
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return formatted(value, number_format)
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value)


def _position(run: Any) -> Position:
    return getattr(getattr(run, "font", None), "vertAlign", None) or "baseline"
