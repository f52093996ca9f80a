"""What stands on a page. Coordinates are points, rightwards and upwards as its text runs."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from onceward_plugins.loaders.tables import Cell

LINE_END_HYPHEN = "\x02"
"""PDFium's mark for a hyphen that breaks a word."""


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    def turned(self, quarters: int) -> "Box":
        """In the frame of text that runs so many quarter turns anticlockwise."""
        box = self
        for _ in range(quarters):
            box = Box(box.bottom, -box.right, box.top, -box.left)
        return box


@dataclass(eq=False)
class Span:
    text: str
    left: float
    bottom: float
    right: float
    top: float
    order: float = 0
    """Where it comes in the page's content, which is mostly the order of reading."""
    parts: tuple["Span", ...] = ()
    """If it was drawn in several goes with narrow gaps between them, as cells may be."""

    @property
    def height(self) -> float:
        return self.top - self.bottom

    def is_above_or_below(self, other: Self) -> bool:
        return min(self.right, other.right) > max(self.left, other.left)

    def is_level_with(self, other: Self) -> bool:
        shared = min(self.top, other.top) - max(self.bottom, other.bottom)
        return shared > 0.4 * min(self.height, other.height)

    def joined(self, other: Self) -> Self:
        return replace(
            self,
            text=f"{self.text} {other.text}".replace(f"{LINE_END_HYPHEN} ", ""),
            left=min(self.left, other.left),
            bottom=min(self.bottom, other.bottom),
            right=max(self.right, other.right),
            top=max(self.top, other.top),
        )


class Glyph(NamedTuple):
    text: str
    left: float
    right: float
    baseline: float
    size: float
    is_askew: bool
    begins_word: bool
    """PDFium takes the gap before it for a space, though none is drawn."""
    begins_part: bool = False
    """It is drawn apart from the text before it, after a gap that has no space in it."""


class Rule(NamedTuple):
    """A drawn line. Vertical distances are negated, so that they sort from the top down."""

    at: float
    start: float
    end: float


class Grid(NamedTuple):
    across: list[Rule]
    down: list[Rule]


class Table(NamedTuple):
    rows: list[list[Cell]]
    columns: list[tuple[float, float]]
    """The left and right of each."""
    spans: list[Span]
    doubts: tuple[str, ...] = ()
    """What may be wrong with it, in words for the user."""
