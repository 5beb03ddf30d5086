"""Read, from what Vela prints, why it leaves each operator on the host."""

import re
from typing import NamedTuple

_LONGEST_REASON = 600
# Vela's current core says what it found, and then states the rule, which can take several lines.
_CURRENT = re.compile(
    r"^Warning \(supported operators\) operator: (?P<operator>\S*), ofm: '(?P<output>.*?)'\n"
    r"(?:Reason: )?(?P<text>(?:(?!Warning|CPU performance)[^\n]+\n)*)",
    re.M | re.S,
)
# Its older core states the rule first.
_OLDER = re.compile(
    r"^(?:Warning: (?:Unsupported TensorFlow Lite semantics for |Op )?|Info: )"
    r"(?P<operator>\S+) '(?P<output>[^\n]*)'"
    r"(?:[^'\n]*Placing on CPU instead\n - | (?=is a CPU only op|has asymmetric weights\. *To))"
    r"(?P<text>[^\n]*\n(?:  [^\n]*\n)*)",
    re.M,
)


class Refusal(NamedTuple):
    operator: str  # as Vela names it, which for a fused activation is not the layer's own type
    output: str  # the name of the operator's first output
    reason: str


def read_refusals(printed: str) -> list[Refusal]:
    found = (each for pattern in (_CURRENT, _OLDER) for each in pattern.finditer(printed + "\n"))
    return [Refusal(each["operator"], each["output"], _sentences(each["text"])) for each in found]


def reason_for(operator: str, output: str, refusals: list[Refusal]) -> str:
    """Vela names an operator only by its output, so layers of one name may have several reasons."""
    names = output, f"{output}_act"  # The second is the result before a fused activation.
    named = [each for each in refusals if each.output in names and each.reason]
    own = [each for each in named if each.operator == operator] or named
    return "; or: ".join(dict.fromkeys(each.reason for each in own))


def _sentences(text: str) -> str:
    lines = [" ".join(line.split()).removeprefix("is ") for line in text.splitlines()]
    joined = " ".join(line if line[-1] in ".:," else f"{line}." for line in lines if line)
    return joined[:_LONGEST_REASON].rstrip(".")
