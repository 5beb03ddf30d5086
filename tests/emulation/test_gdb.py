"""A real gdb controls the firmware while the NPU goes on working."""

import re
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest

import npusim
from npusim.arch.spec import NPUS
from tests.support.bare_metal import BOARDS, DONE, NEW, OLD, SRAM, U55, copying, need, shown


def listeners(port):
    rows = [row.split() for row in Path("/proc/net/tcp").read_text().splitlines()]
    return [row[1][:8] for row in rows if row[1].endswith(f":{port:04X}") and row[3] == "0A"]


@pytest.fixture
def debug():
    """`debug(elf, data, *commands)` gives the boot's result, and all that gdb printed."""
    need("gdb-multiarch")

    def run(elf, data, *commands, interrupts=False, osabi="none", **options):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        # Without an OS, gdb has the target step. With one, it steps by setting breakpoints.
        lines = f"set osabi {osabi}", f"target remote 127.0.0.1:{port}", *commands
        command = ["gdb-multiarch", "-nx", "-batch", elf, *(f"-ex={line}" for line in lines)]
        has_printed = Event()
        options |= {"gdb": port, "timeout_s": 10, "show": lambda text: text and has_printed.set()}
        with ThreadPoolExecutor() as pool:
            booting = pool.submit(npusim.boot, elf, data=data, **options)
            while not (addresses := listeners(port)) and not booting.done():
                time.sleep(0.01)
            assert addresses, booting.result()
            gdb = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            if interrupts and has_printed.wait(10):
                gdb.send_signal(signal.SIGINT)
            printed = gdb.communicate()[0].decode()
        assert addresses == ["0100007F"] and not listeners(port)
        return booting.result(), printed

    return run


def values(printed):
    return [int(each, 16) for each in re.findall(r"^\$\d+ = (0x\w+)", printed, re.M)]


def test_it_breaks_steps_and_continues_across_a_stream(case, debug):
    base = BOARDS["corstone-300"][2]
    status, output = f"p/x *{base + 4}", f"p/x *{SRAM}"
    booted, printed = debug(
        *case("sleeps", stream=copying(size_bytes=1 << 18)),
        *("break start", "continue", f"p/x *{base}", status, "stepi 20", status, output),
        *("break report", "continue", "p/x status", output, "step", "backtrace", "continue"),
    )
    assert values(printed) == [NPUS[U55].id, 0, 1, OLD, DONE, NEW], printed
    assert "#0  show" in printed and "exited normally" in printed
    assert booted.passed and shown(booted) == [DONE, NEW]


def test_a_watchpoint_works_and_the_firmware_goes_on_after_detach(case, debug):
    commands = "watch status", "continue", "p/x status", "break report", "detach"
    booted, printed = debug(*case("sleeps", stream=copying()), *commands)
    assert values(printed) == [DONE] and booted.passed and shown(booted) == [DONE, NEW]


@pytest.mark.parametrize("name", ["busy", "busy_with_npu"])
def test_it_interrupts_and_kills(case, debug, name):
    booted, printed = debug(*case(name), "continue", "kill", interrupts=True)
    assert "SIGINT" in printed and booted.ending.cause == "stopped"


def test_a_fault_is_shown_before_the_boot_ends(case, debug):
    commands = "break on_fault", "continue", "continue", "backtrace", "continue"
    booted, printed = debug(*case("reads_nowhere"), *commands)
    assert "npusim: HardFault in reads_nowhere" in printed and "<signal handler called>" in printed
    assert "exited with code 01" in printed and booted.function == "reads_nowhere"


@pytest.mark.parametrize("osabi", ["none", "GNU/Linux"])
def test_it_steps_over_semihosting(built, debug, osabi):
    elf = built(BOARDS["corstone-300"], "--specs=rdimon.specs", "hosted.c")
    commands = "break _swiwrite", "continue", "stepi 40", "delete", "continue"
    booted, printed = debug(elf, [], *commands, osabi=osabi, command_line="app exit 3")
    assert booted.uart == "app has 2 arguments\n" and "exited with code 03" in printed


def test_a_port_that_is_taken_is_refused(cli, arguments):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli(*arguments("identifies"), "--gdb", taken.getsockname()[1])
    assert done.status == 2 and "choose another port" in done.err
