"""Turn the FVP's command line into the arguments of `npusim.boot`."""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any, NoReturn

from npusim.cli.fvp.executables import Executable
from npusim.cli.fvp.parameters import values_of
from npusim.cli.serial_terminal import keyboard
from npusim.errors import BadInput, Unsupported

_INSTANCE = re.compile(r"(?:[\w.]+\.)?cpu([\d*]+)=")
_STANDARD_OUTPUT = "", "-", "/dev/stdout"
_LONGEST_S = 1e9


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message:.300} (see --help)")


def parse(name: str, arguments: Sequence[str]) -> Namespace:
    parser = _Parser(name, description="npusim, standing in for Arm's FVP.", allow_abbrev=False)
    add = parser.add_argument
    for flags, metavar, meaning in (
        (("-a", "--application"), "FILE", "the firmware, as an ELF file"),
        (("-C", "--parameter"), "KEY=VALUE", "set a parameter"),
        (("--data",), "FILE@ADDRESS", "load a file before reset"),
        (("--dump",), "FILE@ADDRESS,BYTES", "save memory at the end"),
    ):
        add(*flags, action="append", default=[], metavar=metavar, help=meaning)
    add("files", nargs="*", metavar="FILE", help="the same as -a")
    add("--timelimit", type=float, metavar="SECONDS", help="fail after this much wall time")
    add("--stat", action="store_true", help="print the run's figures at the end")
    add("-l", "--list-params", action="store_true", help="list the parameters")
    add("--version", action="store_true", help="print npusim's version")
    options, unknown = parser.parse_known_intermixed_args(arguments)
    if unknown:
        raise Unsupported(f"{unknown[0]:.200}: npusim does not support this flag (see --help)")
    return options


def boot_arguments(executable: Executable, options: Namespace) -> dict[str, Any]:
    values = values_of(executable, options.parameter)
    if len(files := options.application + options.files) != 1:
        raise BadInput(f"give one ELF file with -a, and not {len(files)}")
    if options.timelimit is not None and not 0 < options.timelimit <= _LONGEST_S:
        raise BadInput(f"--timelimit {options.timelimit:g}: give seconds, from above 0 to 1e9")
    out_file = values.get("uart0.out_file", "")
    # Without a terminal the FVP leaves standard input alone, and a shell's loop may be reading it.
    is_typed_to = values.get("telnetterminal0.start_telnet") != "0" or values.get("uart0.in_file")
    return {
        "firmware": _without_instance("-a", files[0]),
        "platform": executable.platform,
        "npu": f"{executable.family}-{values.get('ethosu.num_macs', executable.macs[0])}",
        "data": [_place("--data", each) for each in options.data],
        "dump": [_place("--dump", each) for each in options.dump],
        "timeout_s": options.timelimit,
        "semihosting_dir": values.get("cpu0.semihosting-cwd") or None,
        "command_line": values.get("cpu0.semihosting-cmd_line"),
        "uart": None if out_file in _STANDARD_OUTPUT else out_file,
        "keyboard": keyboard() if is_typed_to else None,
    }


def _place(flag: str, text: str) -> str:
    """The FVP's form is `[INSTANCE=]FILE@[SPACE:]ADDRESS`, and `Memory` is the CPU's own space."""
    return re.sub(r"@Memory:([^@]*)$", r"@\1", _without_instance(flag, text))


def _without_instance(flag: str, text: str) -> str:
    if not (found := _INSTANCE.match(text)):
        return text
    if found[1] not in ("0", "*"):
        raise BadInput(f"{flag} {text:.200}: the only CPU is cpu0")
    return text[found.end() :]
