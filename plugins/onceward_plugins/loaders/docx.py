"""Word documents as Markdown, by way of mammoth's HTML."""

import io
import re
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import mammoth
from lxml import etree

from onceward.api.knowledge.v1.document_pb2 import Document, Rejection
from onceward_plugins.loaders.equations import MATH, linear
from onceward_plugins.loaders.html import from_html
from onceward_plugins.loaders.numbering import WORD, value_at, write_numbers
from onceward_plugins.loaders.office import parse_part, read_archive, unread_parts

_NAMES = {"w": WORD, "m": MATH}
_W = f"{{{WORD}}}"
_TEXT_PART = re.compile(r"word/(document\d*|footnotes|endnotes)\.xml")
_MARGIN_PART = re.compile(r"word/(header|footer)\d*\.xml")
_MAX_COLUMNS = 63
_HIDDEN_RUNS = "//w:r[w:t][w:rPr/w:vanish[not(@w:val='0' or @w:val='false' or @w:val='off')]]"
_SYMBOL_TEXT = "//w:r[w:rPr/w:rFonts/@w:ascii='Symbol']/w:t"
_SYNONYMS = {"cr": "br", "ptab": "tab", "dstrike": "strike"}
_WRAPPERS = ["fldSimple", "dir", "bdo", "ruby", "rubyBase"]
_UNREAD = {
    "comments": (r"word/comments\.xml", "comment"),
    "charts": (r"word/charts/chart.*\.xml", "chart"),
    "SmartArt diagrams": (r"word/diagrams/data.*\.xml", "t"),
    "ActiveX form controls": (r"word/activeX/activeX.*\.xml", "ocx"),
    "inserted files": (r"word/document\d*\.xml", "altChunk"),
}


def load_docx(file: BinaryIO) -> Iterator[Document | Rejection]:
    archive = zipfile.ZipFile(read_archive(file, "DOCX"))
    explicit, has_hidden_text = _made_explicit(archive)
    converted = mammoth.convert_to_html(
        explicit,
        style_map="p[style-name='Title'] => h1:fresh",
        convert_image=lambda image: [],
    )
    if not (document := from_html(converted.value)).text:
        raise ValueError("It has no text. If it is a scan, put it through OCR first")
    document.text = "\n\n".join([document.text, *_margins(archive)])
    yield document
    yield from unread_parts(archive, _UNREAD)
    if has_hidden_text:
        yield Rejection(source="hidden text", reason="It is not read.", warning=True)


def _margins(archive: zipfile.ZipFile) -> list[str]:
    """The lines of the pages' headers and footers, once each and without bare page numbers."""
    lines = (
        "".join(part.text or " " for part in paragraph.iter(f"{_W}t", f"{_W}tab")).strip()
        for name in filter(_MARGIN_PART.fullmatch, archive.namelist())
        for paragraph in parse_part(archive, name).iter(f"{_W}p")
    )
    return [line for line in dict.fromkeys(lines) if any(map(str.isalpha, line))]


def _made_explicit(archive: zipfile.ZipFile) -> tuple[io.BytesIO, bool]:
    """A copy that mammoth reads as Word shows it, and whether hidden text was taken out."""
    names = [name for name in archive.namelist() if "/media/" not in name]
    styles, numbering = (
        parse_part(archive, name) if name in names else etree.Element("missing")
        for name in ("word/styles.xml", "word/numbering.xml")
    )
    has_hidden_text = False
    with zipfile.ZipFile(content := io.BytesIO(), "w") as copy:
        for name in names:
            if _TEXT_PART.fullmatch(name):
                root = parse_part(archive, name)
                for run in root.xpath(_HIDDEN_RUNS, namespaces=_NAMES):
                    run.getparent().remove(run)
                    has_hidden_text = True
                _use_known_elements(root)
                _write_symbols(root)
                _shift_runs(root, _shifting_styles(styles))
                _indent_rows(root)
                _flatten_equations(root)
                _write_choices(root)
                write_numbers(root, numbering, styles)
                copy.writestr(name, etree.tostring(root))
            else:
                copy.writestr(name, archive.read(name))
    return content, has_hidden_text


def _use_known_elements(root: Any) -> None:
    """mammoth drops what it does not know, so text is lost or runs into the next."""
    etree.strip_tags(root, *(_W + name for name in _WRAPPERS))
    for name, known in _SYNONYMS.items():
        for element in root.findall(f".//{_W}{name}"):
            element.tag = _W + known
    for line_break in root.iter(f"{_W}br"):
        line_break.attrib.clear()  # That of a page or a column ends the line too.


def _write_symbols(root: Any) -> None:
    """In the font Symbol, `m` shows as the sign for micro. mammoth knows that only of a `sym`."""
    for text in root.xpath(_SYMBOL_TEXT, namespaces=_NAMES):
        for letter in text.text or "":
            if letter.isascii() or "\uf020" <= letter <= "\uf0ff":
                part = etree.Element(f"{_W}sym", {f"{_W}font": "Symbol"})
                part.set(f"{_W}char", f"{ord(letter):04X}")
            else:
                (part := etree.Element(f"{_W}t")).text = letter
            text.addprevious(part)
        text.getparent().remove(text)


def _shifting_styles(styles: Any) -> dict[str, str]:
    """The vertical alignment of each character style that has one."""
    found = styles.iterfind("w:style/w:rPr/w:vertAlign", _NAMES)
    return {each.getparent().getparent().get(f"{_W}styleId"): value_at(each) for each in found}


def _shift_runs(root: Any, styles: Mapping[str, str]) -> None:
    """A run may be raised by its style, or by a distance, instead of being a superscript."""
    for properties in root.iterfind(".//w:r/w:rPr", _NAMES):
        shift = styles.get(value_at(properties, "w:rStyle"))
        if (distance := value_at(properties, "w:position")).isdigit() and int(distance) >= 6:
            shift = "superscript"  # The distance is in half points.
        if shift and properties.find(f"{_W}vertAlign") is None:
            etree.SubElement(properties, f"{_W}vertAlign").set(f"{_W}val", shift)


def _indent_rows(root: Any) -> None:
    """A row may begin some columns in, with no cells for those."""
    for skipped in root.findall(".//w:trPr/w:gridBefore", _NAMES):
        for _ in range(min(int(value_at(skipped)), _MAX_COLUMNS)):
            skipped.getparent().addnext(etree.Element(f"{_W}tc"))


def _flatten_equations(root: Any) -> None:
    for equation in root.xpath("//m:oMathPara | //m:oMath[not(../self::m:*)]", namespaces=_NAMES):
        run = etree.Element(f"{_W}r")
        etree.SubElement(run, f"{_W}t").text = linear(equation)
        equation.getparent().replace(equation, run)


def _write_choices(root: Any) -> None:
    """A form's drop-down list holds the number of its choice, and has no text."""
    for choices in root.iterfind(".//w:r/w:fldChar/w:ffData/w:ddList", _NAMES):
        entries = {str(at): each for at, each in enumerate(choices.iterfind(f"{_W}listEntry"))}
        chosen = entries.get(value_at(choices, "w:result") or "0")
        next(choices.iterancestors(f"{_W}r")).addprevious(run := etree.Element(f"{_W}r"))
        etree.SubElement(run, f"{_W}t").text = value_at(chosen)
