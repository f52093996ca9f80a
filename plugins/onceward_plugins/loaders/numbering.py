"""The numbers that Word shows before clauses and headings. The file holds only their rules."""

import re
from collections import defaultdict
from typing import Any

from lxml import etree

WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
_W, _NAMES = f"{{{WORD}}}", {"w": WORD}
_ROMAN = [
    *((1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l")),
    *((40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i")),
]
_LEVELS, _MAX_BASE_STYLES = 9, 16


def write_numbers(root: Any, numbering: Any, styles: Any) -> None:
    """Puts each paragraph's number in its text. mammoth would count every list from 1."""
    lists = {each.get(f"{_W}numId"): each for each in numbering.iter(f"{_W}num")}
    rules = {each.get(f"{_W}abstractNumId"): each for each in numbering.iter(f"{_W}abstractNum")}
    by_id = {each.get(f"{_W}styleId"): each for each in styles.iter(f"{_W}style")}
    counts: defaultdict[str, dict[int, int]] = defaultdict(dict)
    begun: set[tuple[str, int]] = set()
    for paragraph in root.xpath("//w:p[w:pPr][not(w:pPr/w:rPr/w:del)]", namespaces=_NAMES):
        list_id, depth = _list_of(paragraph, by_id)
        rule_id = value_at(own := lists.get(list_id), "w:abstractNumId")
        level = _level(own, rules.get(rule_id), depth)
        if level is None or depth >= _LEVELS or value_at(level, "w:numFmt") in ("bullet", "none"):
            continue
        # Lists of one rule share a count, unless one says where it starts.
        count = counts[rule_id] = {at: n for at, n in counts[rule_id].items() if at <= depth}
        restart = value_at(own, f"w:lvlOverride[@w:ilvl='{depth}']/w:startOverride")
        if restart and (list_id, depth) not in begun:
            count[depth] = int(restart)
        else:
            count[depth] = count[depth] + 1 if depth in count else _start(level)
        begun.add((list_id, depth))
        label = value_at(level, "w:lvlText")[:100]
        for at in {int(digit) - 1 for digit in re.findall(r"%([1-9])", label)}:
            shown = _level(own, rules[rule_id], at)
            style = "" if level.find(f"{_W}isLgl") is not None else value_at(shown, "w:numFmt")
            label = label.replace(f"%{at + 1}", written_number(count.get(at, _start(shown)), style))
        _replace_numbering(paragraph, label)


def _list_of(paragraph: Any, styles: dict[str, Any]) -> tuple[str, int]:
    """Its list and its depth there, which it may have from its style."""
    sources, style = [paragraph], styles.get(value_at(paragraph, "w:pPr/w:pStyle"))
    while style is not None and len(sources) < _MAX_BASE_STYLES:
        sources.append(style)
        style = styles.get(value_at(style, "w:basedOn"))
    list_id, depth = (
        next(filter(None, (value_at(each, f"w:pPr/w:numPr/w:{name}") for each in sources)), "0")
        for name in ("numId", "ilvl")
    )
    return list_id, int(depth)


def _level(own: Any, rule: Any, depth: int) -> Any:
    if rule is None:
        return None
    override = own.find(f"w:lvlOverride/w:lvl[@w:ilvl='{depth}']", _NAMES)
    return rule.find(f"w:lvl[@w:ilvl='{depth}']", _NAMES) if override is None else override


def _start(level: Any) -> int:
    return int(value_at(level, "w:start") or 1)


def written_number(number: int, style: str) -> str:
    if not (0 < number < 4000 and style.endswith(("Letter", "Roman"))):
        return f"{number:02}" if style == "decimalZero" else str(number)
    text = ""
    if style.endswith("Letter"):
        text = chr(ord("a") + (number - 1) % 26) * ((number - 1) // 26 + 1)
    else:
        for worth, letters in _ROMAN:
            times, number = divmod(number, worth)
            text += letters * times
    return text.upper() if style.startswith("upper") else text


def _replace_numbering(paragraph: Any, label: str) -> None:
    properties = paragraph.find(f"{_W}pPr")
    for old in properties.findall(f"{_W}numPr"):
        properties.remove(old)
    none = etree.SubElement(properties, f"{_W}numPr")
    for name in ("ilvl", "numId"):
        etree.SubElement(none, f"{_W}{name}").set(f"{_W}val", "0")
    properties.addnext(run := etree.Element(f"{_W}r"))
    etree.SubElement(run, f"{_W}t").text = f"{label} "


def value_at(element: Any, path: str = ".") -> str:
    found = None if element is None else element.find(path, _NAMES)
    return "" if found is None else str(found.get(f"{_W}val", ""))
