"""PowerPoint decks as Markdown: a section for each slide, with its tables, charts and notes."""

from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO
from zipfile import ZipFile

from openpyxl.styles.numbers import is_date_format
from openpyxl.utils.datetime import from_excel
from pptx import Presentation
from pptx.oxml import parse_xml
from pptx.oxml.ns import nsdecls, qn
from pptx.shapes.group import GroupShape

from onceward.api.knowledge.v1.document_pb2 import Document, Rejection
from onceward.documents import report_progress
from onceward_plugins.loaders.equations import linear
from onceward_plugins.loaders.number_formats import formatted
from onceward_plugins.loaders.numbering import written_number
from onceward_plugins.loaders.office import read_archive, unread_parts
from onceward_plugins.loaders.plain import numbered, without_text
from onceward_plugins.loaders.scripts import Position, join_runs
from onceward_plugins.loaders.tables import Cell, spread, to_markdown

_UNREAD = {"comments": (r"ppt/comments/.*\.xml", "cm")}
_NUMBER_STYLES = {
    "alphaLc": "lowerLetter",
    "alphaUc": "upperLetter",
    "romanLc": "lowerRoman",
    "romanUc": "upperRoman",
}
_MAX_POINTS = 1_048_576


def load_pptx(file: BinaryIO) -> Iterator[Document | Rejection]:
    content = read_archive(file, "PPTX")
    slides = list(Presentation(content).slides)
    title, sections, hidden, pictures, diagrams = "", [], [], [], []
    for number, slide in enumerate(slides, 1):
        report_progress(number / len(slides))
        if slide.element.get("show") in ("0", "false"):
            hidden.append(number)
            continue
        _flatten_equations(slide.element)
        top = slide.shapes.title
        heading = "" if top is None else " ".join(_text(top.text_frame).split())
        blocks = list(filter(None, _blocks(shape for shape in slide.shapes if shape != top)))
        if not blocks and slide.element.xpath(".//p:pic"):
            pictures.append(number)
        if slide.element.xpath(".//a:graphicData[contains(@uri, '/diagram')]"):
            diagrams.append(number)
        if slide.has_notes_slide and (notes := _text(slide.notes_slide.notes_text_frame)):
            blocks.append(f"Notes: {notes}")
        if heading or blocks:
            title = title or heading
            sections += [f"## Slide {number}: {heading}".removesuffix(": "), *blocks]
    if not sections:
        raise ValueError("It has no text. If it is a scan, put it through OCR first")
    yield Document(title=title, text="\n\n".join(sections))
    if pictures:
        yield without_text("slide", pictures)
    for numbers, reason in (hidden, "Hidden slides"), (diagrams, "SmartArt diagrams"):
        if numbers:
            source = numbered("slide", numbers)
            yield Rejection(source=source, reason=f"{reason} are not read.", warning=True)
    yield from unread_parts(ZipFile(content), _UNREAD)


def _flatten_equations(slide: Any) -> None:
    """A shape with an equation is saved among choices, which python-pptx passes over."""
    for choices in slide.findall(".//{*}AlternateContent"):
        for shape in choices.findall("{*}Choice[1]/*"):
            choices.addprevious(shape)
        choices.getparent().remove(choices)
    for equation in slide.findall(f".//{qn('a:p')}/{{*}}m"):
        run = parse_xml(f"<a:r {nsdecls('a')}><a:t/></a:r>")
        run.text = linear(equation)
        equation.getparent().replace(equation, run)


def _blocks(shapes: Iterable[Any]) -> Iterator[str]:
    for shape in shapes:
        if isinstance(shape, GroupShape):
            yield from _blocks(shape.shapes)
        elif shape.has_text_frame:
            yield _text(shape.text_frame)
        elif getattr(shape, "has_table", False):
            yield _table(shape.table)
        elif getattr(shape, "has_chart", False):
            yield from _chart(shape.chart)


def _text(frame: Any) -> str:
    paragraphs = () if frame is None else frame.paragraphs
    counts: dict[int, int] = {}
    lines = []
    for paragraph in paragraphs:
        text = join_runs(_runs(paragraph))
        lines.append(_next_number(paragraph, counts) + text if text.strip() else text)
    return "\n".join(lines).strip()


def _next_number(paragraph: Any, counts: dict[int, int]) -> str:
    """Its automatic number, if it has one. `counts` has the last of each list above, by depth."""
    depth, rule = paragraph.level, paragraph._p.find(f"{qn('a:pPr')}/{qn('a:buAutoNum')}")
    for ended in [at for at in counts if at > depth or (at == depth and rule is None)]:
        del counts[ended]
    if rule is None:
        return ""
    counts[depth] = counts[depth] + 1 if depth in counts else int(rule.get("startAt", 1))
    scheme = rule.get("type", "")
    number = written_number(counts[depth], _NUMBER_STYLES.get(scheme[:7], ""))
    return f"{number}) " if "Paren" in scheme else f"{number}. "


def _runs(paragraph: Any) -> Iterator[tuple[str, Position]]:
    # python-pptx does not expose a run's baseline, so this reads the paragraph's XML.
    for part in paragraph._p.content_children:
        properties = part.find(qn("a:rPr"))
        shift = 0 if properties is None else float(properties.get("baseline", "0").rstrip("%"))
        position: Position = "superscript" if shift > 0 else "subscript" if shift else "baseline"
        yield part.text.replace("\v", "\n"), position


def _table(table: Any) -> str:
    rows = [
        [
            Cell(_text(cell.text_frame), cell.span_height, cell.span_width)
            for cell in row.cells
            if not cell.is_spanned
        ]
        for row in table.rows
    ]
    return to_markdown(spread(rows))


def _chart(chart: Any) -> Iterator[str]:
    if chart.has_title:
        yield _text(chart.chart_title.text_frame)
    for plot in chart.plots:
        labels = [" ".join(levels) for levels in plot.categories.flattened_labels]
        rows: list[list[str]] = []
        for series in plot.series:
            if xs := _points(series, "xVal"):  # Each series of a scatter chart has its own.
                yield _grid([["x", *xs], [series.name, *_points(series, "yVal")]])
            else:
                rows = rows or [["", *(_points(series, "cat/c:numRef") or labels)]]
                rows.append([series.name, *(_points(series, "val") or _points(series, "yVal"))])
        yield _grid(rows)


def _points(series: Any, part: str) -> list[str]:
    """As the chart shows them. python-pptx gives a date or a percentage as a bare number."""
    find = series._element.xpath
    number_format = find(f"string(c:{part}//c:formatCode)") or "General"
    points = {int(each.get("idx")): each.findtext(qn("c:v")) for each in find(f"c:{part}//c:pt")}
    if (count := max(points, default=-1) + 1) > _MAX_POINTS:
        raise ValueError(f"A chart in it has over {_MAX_POINTS:,} points")
    return [_shown(points.get(at, ""), number_format) for at in range(count)]


def _shown(text: str, number_format: str) -> str:
    try:
        if is_date_format(number_format):
            return str(from_excel(float(text))).removesuffix(" 00:00:00")
        return formatted(float(text), number_format)
    except (ValueError, ArithmeticError):  # A name, or a point with no value.
        return text


def _grid(rows: list[list[str]]) -> str:
    return to_markdown(spread([[Cell(text) for text in row] for row in rows]))
