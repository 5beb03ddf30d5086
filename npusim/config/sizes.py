"""A size in bytes, as people type it or copy it from their firmware."""

import re
from fractions import Fraction
from math import prod

from npusim.errors import BadInput

_FACTOR = re.compile(
    r"(?:(?P<hex>0x[0-9a-f]+)|(?P<decimal>\d{1,3}(?:[,_]\d{3})+|\d+(?:\.\d+)?))u?l?"
    r"\s*(?P<prefix>[kmg]?)(?:i?b|i|bytes?)?"
)
_LONGEST_TEXT = 60


def parse_size(text: str, option: str) -> int:
    """K, KB and KiB all mean 1,024 bytes, as they do in linker scripts."""
    factors = [_FACTOR.fullmatch(each.strip(" ()")) for each in text.lower().split("*")]
    if len(text) <= _LONGEST_TEXT and all(factors):
        size_bytes = prod(_value(factor) for factor in factors if factor)
        # 1.024 could be a thousand bytes, written with a point.
        if size_bytes >= 1 and ("." not in text or any(f and f["prefix"] for f in factors)):
            return int(size_bytes)
    raise BadInput(f"{option} {text:.60}: write a size in bytes, or with a unit, as in 1100KiB")


def _value(factor: re.Match[str]) -> Fraction:
    number = int(factor["hex"], 16) if factor["hex"] else re.sub("[,_]", "", factor["decimal"])
    return Fraction(number) * (1 << 10 * " kmg".index(factor["prefix"] or " "))
