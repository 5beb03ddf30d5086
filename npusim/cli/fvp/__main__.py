"""What a launcher runs: `python -m npusim.cli.fvp EXECUTABLE FLAGS...`

ExecuTorch's run_fvp.sh ignores the exit status, and fails on any line that starts with E or F.
So every failure prints such a line, and nothing else of ours does.
"""

import sys
from collections.abc import Sequence

from npusim import __version__
from npusim.cli import COULD_NOT_RUN, FAILED, main
from npusim.cli.fvp.executables import EXECUTABLES
from npusim.cli.serial_terminal import live, to_terminal
from npusim.errors import NpusimError
from npusim.findings import Kind
from npusim.report.cells import plain

# Callers look for these words of the FVP's.
_TIME_LIMIT = "Info: Simulation is stopping. Reason: CPU time has been exceeded."


class _Terminal:
    """Standard output, where each of our lines starts on a line of its own and stays on it."""

    def __init__(self) -> None:
        self._is_mid_line = False

    def show(self, text: bytes) -> None:
        if text:
            to_terminal(text)
            self._is_mid_line = not text.endswith(b"\n")

    def say(self, line: str) -> None:
        line = plain(line).replace("\n", " ")
        self.show(b"\n" * self._is_mid_line + line.encode() + b"\n")

    def fail(self, problem: object) -> None:
        """MLIA quotes the lines that start in this way."""
        self.say(f"ERROR - npusim: {problem}")


def stand_in() -> int:
    terminal = _Terminal()
    try:
        return _run(terminal, sys.argv[1], sys.argv[2:])
    except NpusimError as error:
        terminal.fail(error)
        return COULD_NOT_RUN
    except (Exception, KeyboardInterrupt) as error:
        terminal.fail(f"the run was cut short ({type(error).__name__})")
        raise


def _run(terminal: _Terminal, name: str, arguments: Sequence[str]) -> int:
    # These are imported here, so that a broken installation is reported as a failure too.
    from npusim.cli.fvp.flags import boot_arguments, parse
    from npusim.cli.fvp.parameters import parameters_of

    executable, options = EXECUTABLES[name], parse(name, arguments)
    terminal.say(f"npusim {__version__}, standing in for {name}. This is not Arm's FVP.")
    if options.list_params:
        for key, parameter in parameters_of(executable).items():
            terminal.say(f"{key:<56} # {parameter.meaning}")
    if options.list_params or options.version:
        return 0
    keywords = boot_arguments(executable, options)
    terminal.say(f"npusim: {keywords['npu']} on {executable.platform}; its cycles are estimates")

    from npusim.commands.boot import boot
    from npusim.emulation.machine import Cause
    from npusim.report.boot import summary

    with live(keywords["keyboard"]):
        booted = boot(**keywords, show=terminal.show)
    if booted.ending.cause is Cause.TIMEOUT:
        terminal.say(_TIME_LIMIT)
    if booted.passed:
        terminal.say(f"npusim: {booted.ending.detail}")
    for label, text in summary(booted):
        if options.stat or label == "note":
            terminal.say(f"npusim: {label}: {text}")
    if any(finding.kind is Kind.SEMIHOSTING for finding in booted.findings):
        terminal.say(f"npusim: here, that option is -C {executable.subsystem}cpu0.semihosting-cwd")
    for check in booted.checks:
        if not check.passed:
            terminal.fail(f"{check.name}: {check.text}")
    return 0 if booted.passed else FAILED


if __name__ == "__main__":
    sys.exit(main(stand_in))
