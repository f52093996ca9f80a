"""The text of a page as spans: stretches of one line that have no wide gap in them."""

import ctypes
import math
import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median
from typing import Any

import pypdfium2.raw as pdfium

from onceward_plugins.loaders.pdf.direction import RIGHT_TO_LEFT, from_the_left, in_reading_order
from onceward_plugins.loaders.pdf.geometry import Box, Glyph, Rule, Span
from onceward_plugins.loaders.scripts import Position, join_runs

# Distances are in ems.
_WIDE_GAP, _WORD_GAP, _CELL_PADDING = 0.9, 0.17, 0.14
_LEAST_GAP = 0.08
_RAISED, _LOWERED = 0.15, 0.08
_OTHER_LINE, _FURTHEST_SCRIPT = 0.52, 0.65


def turns_of(text_page: Any) -> int:
    """By how many quarters most of the page's text is turned."""
    count = text_page.count_chars()
    turns = [_quarter_turns(text_page, at) for at in range(0, count, count // 16 + 1)]
    return max(turns, key=turns.count, default=0)


def read_spans(text_page: Any, quarters: int, down: Sequence[Rule]) -> list[Span]:
    """In the order of the page's content. None crosses one of the vertical rules `down`."""
    glyphs = list(_glyphs(text_page.raw, text_page.count_chars(), quarters))
    letters = text_page.get_text_range()
    right_to_left = len(RIGHT_TO_LEFT.findall(letters)) > len(re.findall("[A-Za-z]", letters))
    draws_spaces = _draws_spaces(glyphs)
    # Where words are parted by gaps alone, a change of font among them looks like a new cell.
    has_parts = draws_spaces or _draws_spaces(glyphs, within_parts=True)
    spans: list[Span] = []
    for line in _lines(glyphs):
        borders = [rule.at for rule in down if rule.start < -line[0].baseline - 2 < rule.end]
        pieces = _pieces(line, draws_spaces, borders)
        if right_to_left and _has_right_to_left(line):
            pieces.reverse()
        for piece in pieces:
            spans.append(_span(piece, right_to_left))
            spans[-1].order, spans[-1].parts = len(spans), _parts(piece) if has_parts else ()
    return spans


def _parts(piece: list[Glyph]) -> tuple[Span, ...]:
    cuts = [at for at, glyph in enumerate(piece) if at and glyph.begins_part and glyph.text != " "]
    if not cuts or piece[0].is_askew or _has_right_to_left(piece):
        return ()
    parts = (piece[start:end] for start, end in pairwise([0, *cuts, len(piece)]))
    return tuple(_span(part[:-1] if part[-1].text == " " else part, False) for part in parts)


def _draws_spaces(glyphs: Sequence[Glyph], within_parts: bool = False) -> bool:
    """TeX draws none, so there a gap without one says nothing.

    Wide gaps and those after a figure are not counted, since a printed sheet is full of them.
    """
    undrawn = sum(
        after.begins_word
        and not (within_parts and after.begins_part)
        and not before.text.isdigit()
        and after.left - before.right < _WIDE_GAP * after.size
        for before, after in pairwise(glyphs)
    )
    return 3 * sum(glyph.text == " " for glyph in glyphs) >= undrawn


def _quarter_turns(text_page: Any, index: int) -> int:
    pdfium.FPDFText_GetMatrix(text_page, index, matrix := pdfium.FS_MATRIX())
    return round(math.atan2(matrix.b, matrix.a) / (math.pi / 2)) % 4


def _glyphs(page: Any, count: int, quarters: int) -> Iterator[Glyph]:
    """Each character that is drawn. The spaces and line ends that PDFium adds are left out."""
    rect, matrix = pdfium.FS_RECTF(), pdfium.FS_MATRIX()
    x, y = ctypes.c_double(), ctypes.c_double()
    edges, baseline, size, is_askew = (0.0, 0.0), 0.0, 1.0, False
    begins_word = False
    last, end = 0, math.inf
    for index in range(count):
        code = pdfium.FPDFText_GetUnicode(page, index)
        if not code or (code in (10, 13, 32) and pdfium.FPDFText_IsGenerated(page, index)):
            begins_word = code == 32
            continue
        pdfium.FPDFText_GetLooseCharBox(page, index, rect)
        left, bottom, right, top = box = rect.left, rect.bottom, rect.right, rect.top
        if quarters:
            left, bottom, right, top = Box(*box).turned(quarters)
        if edges != (edges := (bottom, top)):  # Only then can the font or the line have changed.
            pdfium.FPDFText_GetMatrix(page, index, matrix)
            pdfium.FPDFText_GetCharOrigin(page, index, x, y)
            baseline = Box(x.value, y.value, x.value, y.value).turned(quarters).top
            size = abs(pdfium.FPDFText_GetFontSize(page, index)) * math.hypot(matrix.c, matrix.d)
            is_askew = math.cos(math.atan2(matrix.b, matrix.a) - quarters * math.pi / 2) < 0.99
        text = " " if chr(code).isspace() else chr(code)
        begins_part = left - end > _LEAST_GAP * size and _drawn_apart(page, last, index)
        yield Glyph(text, left, right, baseline, size or 1, is_askew, begins_word, begins_part)
        begins_word, last, end = False, index, math.inf if text == " " else right


def _drawn_apart(page: Any, *indexes: int) -> bool:
    objects = (pdfium.FPDFText_GetTextObject(page, index) for index in indexes)
    return len({ctypes.cast(each, ctypes.c_void_p).value for each in objects}) > 1


def _lines(glyphs: Sequence[Glyph]) -> Iterator[list[Glyph]]:
    line: list[Glyph] = []
    for glyph in glyphs:
        if line and not (glyph.is_askew and line[-1].is_askew):
            last = line[-1]
            reach = _OTHER_LINE if glyph.size == last.size else _FURTHEST_SCRIPT
            moved = abs(glyph.baseline - last.baseline) > reach * max(glyph.size, last.size)
            if moved or glyph.is_askew != last.is_askew:
                yield line
                line = []
        if at := _gap_for(glyph, line):
            line[at : at + 1] = [each._replace(begins_word=False) for each in (glyph, line[at])]
        else:
            line.append(glyph)
    if line:
        yield line


def _gap_for(glyph: Glyph, line: Sequence[Glyph]) -> int:
    """LibreOffice leaves a gap for a letter that its font lacks, and fills it in afterwards."""
    if glyph.text.isascii() or glyph.is_askew or not line or glyph.left >= line[-1].left:
        return 0
    at, slack = bisect(line, glyph.left, key=lambda each: each.left), _WORD_GAP * glyph.size
    fits = at and line[at - 1].right - slack <= glyph.left < glyph.right <= line[at].left + slack
    return at if fits and not _has_right_to_left([glyph, line[at]]) else 0


def _pieces(line: list[Glyph], draws_spaces: bool, borders: Sequence[float]) -> list[list[Glyph]]:
    """Cuts a line at its wide gaps and at borders, and puts one space in each narrow gap."""
    if line[0].is_askew:  # A stamp or a label along the margin, whose gaps cannot be measured.
        return [line] if any(glyph.text != " " for glyph in line) else []
    word_gap, tracking = _WORD_GAP, 0.0
    if _has_right_to_left(line):
        (line, word_gap), draws_spaces = from_the_left(line, draws_spaces), False
    else:
        tracking = _letter_spacing(line)
    pieces: list[list[Glyph]] = []
    spaces, end, column = 0, -math.inf, 0
    for glyph in line:
        if glyph.text == " ":
            spaces += 1
            continue
        gap = (glyph.left - end) / glyph.size - tracking
        # Justified text stretches a space. Where spaces are drawn, a gap without one parts cells.
        widest = 2 * _WIDE_GAP if spaces == 1 else _WIDE_GAP
        if draws_spaces and not spaces:
            # In a sheet, a figure that is set right nearly touches the text of the next cell.
            follows_figure = bool(pieces) and pieces[-1][-1].text.isdigit()
            widest = _CELL_PADDING if follows_figure else _WORD_GAP + 0.05
        crosses = column != (column := bisect(borders, (glyph.left + glyph.right) / 2))
        if not -3 < gap < widest or (crosses and gap > 0.05):
            pieces.append([])
            end = -math.inf
        elif spaces or gap >= word_gap or (glyph.begins_word and not tracking):
            pieces[-1].append(pieces[-1][-1]._replace(text=" ", left=end, right=glyph.left))
        pieces[-1].append(glyph)
        spaces, end = 0, max(end, glyph.right)
    return pieces


def _has_right_to_left(line: Sequence[Glyph]) -> bool:
    return bool(RIGHT_TO_LEFT.search("".join(glyph.text for glyph in line)))


def _letter_spacing(line: Sequence[Glyph]) -> float:
    """In ems, for a heading whose letters are set apart."""
    pairs = [pair for pair in pairwise(line[:20]) if (pair[0].text + pair[1].text).isalpha()]
    gaps = [(after.left - before.right) / after.size for before, after in pairs]
    return usual if len(gaps) > 3 and 0.05 < (usual := median(gaps)) < 0.5 else 0


def _span(glyphs: list[Glyph], right_to_left: bool) -> Span:
    left, right = min(glyph.left for glyph in glyphs), max(glyph.right for glyph in glyphs)
    text = "".join(glyph.text for glyph in glyphs)
    if RIGHT_TO_LEFT.search(text):
        glyphs = in_reading_order(glyphs, right_to_left)
        text = "".join(glyph.text for glyph in glyphs)
    main = glyphs[0]
    if not main.is_askew and len({glyph.baseline for glyph in glyphs}) > 1:
        usual = Counter(glyph.baseline for glyph in glyphs)
        main = max(glyphs, key=lambda glyph: (round(glyph.size, 1), usual[glyph.baseline]))
        text = join_runs((glyph.text, _position(glyph, main)) for glyph in glyphs)
    # Where wchar_t has 16 bits, a character beyond them comes as two halves.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return Span(text, left, main.baseline - 0.2 * main.size, right, main.baseline + 0.8 * main.size)


def _position(glyph: Glyph, main: Glyph) -> Position:
    if RIGHT_TO_LEFT.match(glyph.text):  # A letter may be given the height of its vowel mark.
        return "baseline"
    shift = (glyph.baseline - main.baseline) / main.size
    return "superscript" if shift > _RAISED else "subscript" if shift < -_LOWERED else "baseline"
