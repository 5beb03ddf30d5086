"""The dumps that fault handlers print: Zephyr's, and those of Arm's, Alif's and Himax's firmware.

Each becomes one `Fault`, with the reasons as the bits of the CPU's CFSR, however they were spelled.
"""

import re

from npusim.arch.cpu_faults import Cfsr
from npusim.logs.fault_records import Fault, FaultKind
from npusim.logs.rules import Match, has_run, rule
from npusim.logs.state import Draft, Log

_MOST_LINES = 60  # of one dump, without its stack
_HEX = r"(?:0x)?(?P<value>[0-9a-f]{1,8}+)(?![\w\0])|(?:0x)?(?P<whole>[0-9a-f]{8})\0"
_REGISTER = re.compile(
    r"\b(?P<name>cfsr|mmfsr|bfsr|ufsr|bfar|mmfar|pc|lr|instruction address)(?: address)?\)?"
    rf" {{0,4}}[=:] {{0,4}}(?:{_HEX})",
    re.ASCII | re.IGNORECASE,
)
_SHIFTS = {"cfsr": 0, "mmfsr": 0, "bfsr": 8, "ufsr": 16}
_FAULTS = ("HardFault", "MemManage", "BusFault", "UsageFault", "SecureFault")  # exceptions 3 to 7
_NAME = f"(?P<exception>{'|'.join(_FAULTS)})"
_ZEPHYR_NAMES = {
    "HARD FAULT": "HardFault",
    "MPU FAULT": "MemManage",
    "BUS FAULT": "BusFault",
    "USAGE FAULT": "UsageFault",
    "SECURE FAULT": "SecureFault",
}
# Arm's platform prints the exception's number less 16.
_NUMBERS = {str(number - 16): name for number, name in enumerate(_FAULTS, 3)}
# The first of Zephyr's phrases that a line holds gives its bit.
_PHRASES = {
    "Instruction Access Violation": Cfsr.IACCVIOL,
    "Data Access Violation": Cfsr.DACCVIOL,
    "Stacking error (context": Cfsr.MSTKERR,
    "MMFAR Address": Cfsr.MMARVALID,
    "Instruction bus error": Cfsr.IBUSERR,
    "Precise data bus error": Cfsr.PRECISERR,
    "Imprecise data bus error": Cfsr.IMPRECISERR,
    "Unstacking error": Cfsr.UNSTKERR,
    "Stacking error": Cfsr.STKERR,
    "lazy state preservation error": Cfsr.LSPERR,
    "BFAR Address": Cfsr.BFARVALID,
    "Attempt to execute undefined instruction": Cfsr.UNDEFINSTR,
    "Illegal use of the EPSR": Cfsr.INVSTATE,
    "Illegal load of EXC_RETURN": Cfsr.INVPC,
    "No coprocessor instructions": Cfsr.NOCP,
    "Stack overflow": Cfsr.STKOF,
    "Unaligned memory access": Cfsr.UNALIGNED,
    "Division by zero": Cfsr.DIVBYZERO,
}
# Any of these shows a fault, so a dump is read whichever of its lines are missing.
_ZEPHYR_OPENINGS = (
    (" FAULT *", rf"\*{{5}} (?P<exception>{'|'.join(_ZEPHYR_NAMES)}) \*{{5}}"),
    ("r14/lr: ", r"r14/lr: [^\0]{0,40}+"),
    ("Faulting instr", r"Faulting instruction address[^\0]{0,40}+"),
    ("ZEPHYR FATAL", r"ZEPHYR FATAL ERROR \d{1,10}: (?P<fatal>\w{1,20}+ \w{1,20}+)"),
    ("ASSERTION FAIL", r"(?P<assertion>ASSERTION FAIL(?: [\[@][^\0]{1,300}+)?)"),
)
_OPENINGS = (
    *_ZEPHYR_OPENINGS,
    ("Hard fault. ", r"Hard fault\. irq=(?P<exception>-?\d{1,3}+)"),
    ("cfsr=0x", r"cfsr=0x(?!0{8})[0-9a-f]{8} bfar="),
    (" exception ==", f"==== {_NAME} exception ===="),
    ("caught by", f"caught by function {_NAME}_Handler"),
    ("caught by", r"Interrupt caught by function (?P<handler>\w{1,80}+)"),
    ("Entering ", f"Entering {_NAME}(?:_Handler)? interrupt"),
    ("overflow caught", "Stack overflow caught"),  # in Edge Impulse's firmware for Alif
    (
        "failed: file",
        r'(?P<assertion>assertion "[^\0]{0,300}?" failed: file [^\0]{1,300}+)',
    ),  # newlib
)
_DETAILS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        *(pattern for _, pattern in _OPENINGS),
        r"Current thread: \w{1,20}+ \((?P<thread>[^\0()]{1,80}+)\)",
        r"(?P<secure>Invalid (?:entry point|integrity signature|exception return|transition)"
        r"|Attribution unit violation|Lazy state (?:preservation|error))",
        r"(?P<reason>Bus fault on vector table read|Debug event)",
        r"(?P<interrupt>Fault during interrupt handling)",
    )
]


class _Dump:
    def __init__(self, line: int, text: str) -> None:
        self._line, self._text = line, text
        self._fields: dict[str, int | str] = {}
        self._cfsr = self._lines = 0

    def read(self, line: str) -> bool:
        self._lines += 1
        if self._lines > _MOST_LINES:
            return False
        fields, cfsr = _facts_in(line)
        known = self._fields
        # Zephyr follows a hard fault with the fault that was escalated to it.
        is_other = known.get("exception") == "HardFault" != fields.get("exception", "HardFault")
        if is_other and not {"pc", "fatal"} & known.keys():
            del known["exception"]
        if fields.keys() & known.keys() & {"exception", "fatal", "assertion", "handler"}:
            return False  # the board has been reset, and has faulted again
        self._fields = fields | known
        self._cfsr |= cfsr
        return bool(fields or cfsr)

    def close(self, draft: Draft, ended: bool) -> None:
        fields = self._fields | {"cfsr": self._cfsr}
        draft.faults.append(Fault(FaultKind.CPU_FAULT, self._line, self._text, fields))


def _facts_in(line: str) -> tuple[dict[str, int | str], int]:
    fields: dict[str, int | str] = {}
    cfsr = next((int(bit) for phrase, bit in _PHRASES.items() if phrase in line), 0)
    for match in filter(None, (pattern.search(line) for pattern in _DETAILS)):
        fields |= {name: text.strip() for name, text in match.groupdict().items()}
    if name := str(fields.get("exception", "")):
        fields["exception"] = (_ZEPHYR_NAMES | _NUMBERS).get(name, name)
        if not str(fields["exception"]).isalpha():
            fields["handler"] = f"interrupt {fields.pop('exception')}"
    for match in _REGISTER.finditer(line):
        register, value = match["name"].lower(), int(match["value"] or match["whole"], 16)
        if register in _SHIFTS:
            cfsr |= value << _SHIFTS[register]
        else:
            fields["pc" if register == "instruction address" else register] = value
    return fields, cfsr


def _open(log: Log, match: Match) -> None:
    log.close_section(ended=False)
    faults = log.draft.faults
    # After another error, the fault is the firmware's way of giving up.
    if faults[-1].kind is FaultKind.CPU_FAULT if faults else has_run(log):
        log.next_inference()
    log.open(dump := _Dump(log.line, match[0].strip()))
    dump.read(match.string)


RULES = tuple(
    rule(
        "zephyr" if opening in _ZEPHYR_OPENINGS else "other", *opening, _open, marks="fault failed"
    )
    for opening in _OPENINGS
)
