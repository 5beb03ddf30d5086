"""What a log says of the NPU that it ran on, its addresses, and the one that the model was for."""

import re
from collections.abc import Mapping
from dataclasses import replace

from npusim.arch.spec import GENERATIONS, U85
from npusim.logs.records import LoggedNpu
from npusim.logs.rules import END, NUMBER, RESULTS, Match, integers, rule
from npusim.logs.state import Log

_VERSION = rf"(?P<arch>\d{{1,3}}\.\d{{1,3}}\.\d{{1,3}}+){END}"
_CONFIG = (
    r"config\.? (?:product=(?P<product>\d), )?cmd_stream_version(?:=|: )\d{1,3},? "
    rf"macs_per_cc(?:=|: )(?P<macs_per_cc>\d\d?+){END}"
)
_ADDRESS = rf"0x(?P<address>[0-9a-fA-F]{{8,16}}+){END}"
_NAMED = re.compile(r"ethos-u([568]5) (?:inference|occur)|inference for ethos-u([568]5)")
_PRODUCT_MAJORS = {"4": 0, "6": 1}  # the ID register's field, to that of CONFIG


def _with(npu: LoggedNpu, field: str, value: int | str) -> LoggedNpu:
    match field:
        case "product" if int(value) < len(GENERATIONS):
            return replace(npu, product=GENERATIONS[int(value)].name)
        case "name":
            return replace(npu, product=f"ethos-u{value}")
        case "product_major" if value in _PRODUCT_MAJORS:
            return _with(npu, "product", _PRODUCT_MAJORS[str(value)])
        case "macs_per_cc" if int(value) < 16:  # a field of four bits
            return replace(npu, macs=1 << int(value))
        case "macs":
            return replace(npu, macs=int(value))
        case "arch":
            return replace(npu, architecture=integers(str(value).split(".")))
    return npu


def _updated(npu: LoggedNpu, match: Match) -> LoggedNpu:
    for field, value in match.groupdict().items():
        npu = _with(npu, field, value) if value else npu
    return npu


def note_product(log: Log, line: str) -> None:
    """An error names the product, or the driver's source file, of which there is one for U85."""
    if named := _NAMED.search(line):
        log.npu = _with(log.npu, "name", named[1] or named[2])
    elif "ethosu_device_u85." in line:
        log.npu = replace(log.npu, product=U85.name)
    elif "ethosu_device_u55_u65." in line and not log.npu.product:
        log.npu = replace(log.npu, ruled_out=(U85.name,))


def note_mismatch(log: Log, fields: Mapping[str, int | str]) -> None:
    field = str(fields.get("field", "arch"))
    if field in ("product", "macs_per_cc") or "field" not in fields:
        log.npu = _with(log.npu, field, fields["npu"])
        log.draft.compiled_for = _with(log.draft.compiled_for, field, fields["optimizer"])


def _board(log: Log, match: Match) -> None:
    log.npu = _updated(log.npu, match)


def _linux_architecture(log: Log, match: Match) -> None:
    log.npu = replace(log.npu, architecture=integers(match.groups()))


def _optimizer(log: Log, match: Match) -> None:
    log.draft.compiled_for = _updated(log.draft.compiled_for, match)


def _stream(log: Log, match: Match) -> None:
    log.draft.stream_words[int(match[1])] = None


def _stream_address(log: Log, match: Match) -> None:
    log.draft.facts["stream_address"] = int(match["address"], 16)


def _stream_begins(log: Log, _: Match) -> None:
    log.draft.marks.discard("stream_end")


def _stream_ends(log: Log, _: Match) -> None:
    facts = log.draft.facts
    facts["streams_finished"] = facts.get("streams_finished", 0) + 1


def _region_address(log: Log, match: Match) -> None:
    log.draft.region_addresses[int(match["region"])] = int(match["address"], 16)


_OPTIMIZER = (_CONFIG, rf"config(?:\. arch| Ethos-U) version(?:=|: ){_VERSION}")
_BOARD = (
    ("Ethos-U", f"Ethos-U {_CONFIG}"),
    ("Ethos-U", rf"Ethos-U(?<!config Ethos-U)(?:\. arch)? version(?:=|: ){_VERSION}"),
    ("Ethos-U", rf"Creating Ethos-U(?P<name>[568]5) with config [A-Z](?P<macs>\d{{2,4}}+){END}"),
    ("Ethos-U", r"Ethos-U(?P<name>[568]5) device initialised"),
    ("Arch: ", rf"Arch: {{1,12}}v{_VERSION}"),
    ("MACs/cc", rf"MACs/cc: {{1,12}}(?P<macs>\d{{2,4}}+){END}"),
    ("macs_per_cc:", rf"macs_per_cc:(?P<macs_per_cc>\d\d?+){END}"),
    ("major=", r"product:\{ major=(?P<product_major>\d),"),
)

RULES = (
    *(
        rule("driver", "Optimizer", f"Optimizer {pattern}", _optimizer, after=RESULTS)
        for pattern in _OPTIMIZER
    ),
    rule("driver", "cms_length", rf"cms_length ({NUMBER}){END}", _stream, after=RESULTS),
    rule("driver", "QBASE=", f"QBASE={_ADDRESS}", _stream_address, after=RESULTS),
    rule("driver", "BASEP", rf"BASEP(?P<region>\d)={_ADDRESS}", _region_address, after=RESULTS),
    # Only a driver that prints its debug lines says when a stream has ended.
    rule(
        "driver",
        "COMMAND_STREAM",
        r"ethosu_invoke_async\(\): COMMAND_STREAM",
        _stream_begins,
        after=RESULTS,
        awaits="stream_end",
    ),
    rule("driver", "nference", "Inference finished successfully", _stream_ends, marks="stream_end"),
    rule(None, "CMD=0x", "CMD=0x"),
    rule(None, "NPU", "Soft reset NPU|(?<!No )NPU driver (?:handle|registered)"),
    *(rule(None, key, pattern, _board) for key, pattern in _BOARD),
    rule(
        None,
        "major=",
        r"architecture:\{ major=(\d{1,3}), minor=(\d{1,3}), patch=(\d{1,3}) \}",
        _linux_architecture,
    ),
)
