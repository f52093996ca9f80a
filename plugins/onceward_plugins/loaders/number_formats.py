"""A spreadsheet's number as its format shows it."""

import re
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache
from typing import NamedTuple

_LITERAL = re.compile(
    r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|([-+()$%\x80-\uffff])|\[[^\]]*\]|[_*].'
)
_DIGITS = re.compile(r" *(?:(General)|([#0](?:[#,0]*[#0])?)(?:\.(0*)(#*))?(,*)) *", re.IGNORECASE)
_CODE = re.compile(r"0+(?:\\?[- ]0+)+")
_CONDITION = re.compile(r"\[[<>=]")


class _Format(NamedTuple):
    before: str = ""
    after: str = ""
    least_digits: int = 0
    decimals: int | None = None
    """If they are fixed."""
    power_of_ten: int = 0


def formatted(value: float, number_format: str) -> str:
    """With its unit, leading zeros and decimals, but no separator of thousands to be misread."""
    if number_format == "General" or _CONDITION.search(number_format):
        return f"{value:.15g}"
    positive, *others = number_format.split(";")
    if _CODE.fullmatch(positive) and value >= 0 and value % 1 == 0:
        return _as_code(int(value), positive.replace("\\", ""))
    shape = _parsed(positive)
    # A negative number may have words of its own, as in `0 "cr";0 "dr"`. It keeps its sign.
    if value < 0 and others and any(map(str.isalpha, "".join((own := _parsed(others[0]))[:2]))):
        shape = own
    exact = abs(Decimal(f"{value:.15g}").scaleb(shape.power_of_ten))
    if shape.decimals is None or exact.adjusted() + shape.decimals > 20:
        digits = f"{exact.normalize():f}"
    else:
        rounded = exact.quantize(Decimal(1).scaleb(-shape.decimals), ROUND_HALF_UP)
        digits = f"{rounded:f}".zfill(shape.least_digits + shape.decimals + bool(shape.decimals))
    return f"{'-' * (value < 0)}{shape.before}{digits}{shape.after}"


def _as_code(value: int, pattern: str) -> str:
    """Such as a postal code in `00000-0000`."""
    places = pattern.count("0")
    digits = str(value).zfill(places)
    return digits[:-places] + pattern.replace("0", "{}").format(*digits[-places:])


@lru_cache(1024)
def _parsed(section: str) -> _Format:
    """A format that is not understood, such as a fraction's, gives the bare number."""
    bare = _LITERAL.sub(lambda found: " " * len(found[0]), section)
    if not (digits := _DIGITS.fullmatch(bare)):
        return _Format()
    general, whole, fixed, optional, thousands = digits.groups("")

    def literals(part: str) -> str:
        return _LITERAL.sub(lambda found: "".join(filter(None, found.groups())), part)

    before = literals(section[: len(bare) - len(bare.lstrip())]).lstrip(" -(")
    after = literals(section[len(bare.rstrip()) :]).rstrip()
    if ")" in after and "(" not in after:
        after = after.replace(")", "")
    if thousands and not after:  # Without a `k` to say so, a number in thousands would mislead.
        return _Format(before)
    is_percentage = any(found[4] == "%" for found in _LITERAL.finditer(section))
    decimals = None if general or optional or thousands else len(fixed)
    power = 2 * is_percentage - 3 * len(thousands)
    return _Format(before, after, whole.count("0"), decimals, power)
