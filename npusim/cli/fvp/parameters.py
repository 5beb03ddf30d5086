"""The FVP's `-C` parameters that a launcher knows, and the values that it can stand in for."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from npusim.cli.fvp.executables import Executable
from npusim.emulation.systems import SECURE, SYSTEMS
from npusim.errors import BadInput, Unsupported

_WORDS = {"true": "1", "false": "0"}


class Parameter(NamedTuple):
    name: str  # without the prefix, which differs from board to board
    values: str  # a regular expression; numbers are matched in decimal
    meaning: str  # for the list of parameters, and for a refusal


def parameters_of(executable: Executable) -> dict[str, Parameter]:
    """Return the parameters by their full keys."""
    system, macs = SYSTEMS[executable.platform], list(map(str, sorted(executable.macs)))
    vectors = (
        f"{system.boot_address | SECURE}|{system.boot_address & ~SECURE}",
        f"only 0x{system.boot_address:08x}, where the CPU boots",
    )
    no_window = "[01]", "0 or 1; no window opens either way"
    size = "10", "only 10, since the memory has 512 KiB"
    zero = "0", "only 0, which leaves the heap and the stack to the linker script"
    board = (
        Parameter("visualisation.disable-visualisation", *no_window),
        Parameter("telnetterminal0.start_telnet", "[01]", "with 1, standard input feeds the UART"),
        Parameter("uart0.in_file", "-?", "only -, with which standard input feeds the UART"),
        Parameter("uart0.out_file", ".*", "a file for a copy of the UART's text, or -"),
        Parameter("uart0.unbuffered_output", "[01]", "0 or 1; standard output is never buffered"),
        Parameter("uart0.shutdown_on_eot", "1", "only 1, since EOT always ends the run"),
        Parameter("v_path", "", "none, since the Virtual Streaming Interface is not modelled"),
    )
    subsystem = (
        Parameter("ethosu.num_macs", "|".join(macs), f"one of {', '.join(macs)}"),
        Parameter(
            "ethosu.extra_args",
            r"=?['\"]?(\s*(--fast|-F)\b)*\s*['\"]?",  # the kit's manual writes =="--fast"
            "only --fast, which changes nothing; for a trace, use npusim boot --trace",
        ),
        Parameter("cpu0.CFGITCMSZ", *size),
        Parameter("cpu0.CFGDTCMSZ", *size),
        Parameter("cpu0.INITSVTOR", *vectors),
        Parameter("cpu0.semihosting-enable", "1", "only 1, since semihosting is always on"),
        Parameter("cpu0.semihosting-cwd", ".*", "the only folder whose files the firmware may use"),
        Parameter("cpu0.semihosting-cmd_line", ".*", "the firmware's command line"),
        *(
            Parameter(f"cpu0.semihosting-{name}", *zero)
            for name in ("heap_base", "heap_limit", "stack_base", "stack_limit")
        ),
    )
    prefixed = [(executable.board, each) for each in board]
    prefixed += [(executable.subsystem, each) for each in subsystem]
    if system.is_mps4:
        prefixed += [
            ("", Parameter("vis_hdlcd.disable_visualisation", *no_window)),
            (executable.subsystem, Parameter("iotss3_systemcontrol.INITSVTOR_RST", *vectors)),
        ]
    return {prefix + parameter.name: parameter for prefix, parameter in prefixed}


def values_of(executable: Executable, assignments: Iterable[str]) -> dict[str, str]:
    """Check each `KEY=VALUE`, and return the values by the parameters' names. The last one wins."""
    known, values = parameters_of(executable), {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if key not in known:
            alike = (each for each in known if each.endswith("." + key.rpartition(".")[2]))
            hint = next((f"did you mean {each}?" for each in alike), "-l lists those that it does")
            raise Unsupported(f"-C {key:.200}: npusim does not support this parameter; {hint}")
        if not equals:
            raise BadInput(f"-C {key}: write KEY=VALUE")
        name, pattern, meaning = known[key]
        # A caller that uses no shell passes the quotes on, and the FVP takes them off.
        if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
            value = value[1:-1]
        value = value if pattern == ".*" else _in_decimal(value)
        if not re.fullmatch(pattern, value, re.DOTALL):
            raise Unsupported(f"-C {assignment:.200} is not supported: {meaning}")
        values[name] = value
    return values


def _in_decimal(value: str) -> str:
    is_hexadecimal = re.fullmatch(r"0[xX][0-9a-fA-F]{1,16}", value)
    return str(int(value, 16)) if is_hexadecimal else _WORDS.get(value.lower(), value)
