"""Start QEMU, stopped at reset, with no port and no named file. It ends when npusim does."""

import ctypes
import mmap
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from npusim.disk_cache import cache_key, read_entry, write_entry
from npusim.emulation.systems import DDR, System
from npusim.errors import Unsupported

_CHANNELS = "gdb", "qtest", "qmp"
_SET_PARENT_DEATH_SIGNAL = 1


class Started(NamedTuple):
    process: "subprocess.Popen[bytes]"
    channels: dict[str, socket.socket]
    uart: tuple[int, int]  # the pipes for what it sends and for what it receives
    ddr: mmap.mmap  # shared with QEMU
    errors: IO[bytes]  # its standard error


@contextmanager
def started(system: System) -> Iterator[Started]:
    if sys.platform != "linux":
        raise Unsupported("booting firmware needs Linux; on Windows, use WSL")
    import fcntl

    if not (program := shutil.which("qemu-system-arm")):
        raise Unsupported("booting firmware needs QEMU: sudo apt install qemu-system-arm")
    with ExitStack() as stack:
        ddr, errors, library = (stack.enter_context(_nameless_file()) for _ in range(3))
        ddr.truncate(DDR.size_bytes)
        environment = dict(os.environ)
        if system.is_mps4:
            library.write(_mps4_library(system))
            environment["LD_PRELOAD"] = _path(library)
        pairs = {name: tuple(map(stack.enter_context, socket.socketpair())) for name in _CHANNELS}
        theirs = {name: pair[1] for name, pair in pairs.items()}
        prctl = ctypes.CDLL(None).prctl
        process = subprocess.Popen(
            [program, *_options(system, ddr, theirs)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            env=environment,
            pass_fds=[ddr.fileno(), library.fileno(), *(each.fileno() for each in theirs.values())],
            start_new_session=True,  # Ctrl-C is for npusim, which then says where the firmware was
            preexec_fn=lambda: prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL),
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        for each in theirs.values():
            each.close()
        assert process.stdout and process.stdin
        uart = process.stdout.fileno(), process.stdin.fileno()
        # The UART is busy while its pipe is full, which would make a run depend on this computer.
        # A socket is no use here, since a few hundred single bytes fill one.
        with suppress(OSError):
            fcntl.fcntl(uart[0], fcntl.F_SETPIPE_SZ, 1 << 20)
        ours = {name: pair[0] for name, pair in pairs.items()}
        yield Started(process, ours, uart, stack.enter_context(mmap.mmap(ddr.fileno(), 0)), errors)


def _options(system: System, ddr: IO[bytes], channels: dict[str, socket.socket]) -> list[str]:
    # An instruction takes 32 ns, which is one tick of the board's 32 MHz clock.
    options = f"""
        -M mps3-an547,memory-backend=ddr -accel tcg,tb-size=32 -icount shift=5,sleep=off -S
        -display none -nic none -action reboot=shutdown,shutdown=pause
        -object memory-backend-file,id=ddr,size={DDR.size_bytes},share=on,mem-path={_path(ddr)}
        -gdb chardev:gdb -object qtest,id=tester,chardev=qtest,log=none
        -mon qmp,mode=control -chardev stdio,id=uart,signal=off -serial chardev:uart
    """.split()
    for name, channel in channels.items():
        options += ["-chardev", f"socket,id={name},fd={channel.fileno()}"]
    return options + ["-global", f"cortex-m55-arm-cpu.midr={system.cpuid}"] * bool(system.cpuid)


def _nameless_file() -> IO[bytes]:
    return os.fdopen(os.memfd_create("npusim"), "r+b", buffering=0)


def _path(file: IO[bytes]) -> str:
    return f"/proc/self/fd/{file.fileno()}"


def _mps4_library(system: System) -> bytes:
    source = Path(__file__).with_name("mps4.c")
    key = cache_key("mps4", source.read_bytes(), os.uname().machine)
    if entry := read_entry(key):
        return entry[0]
    if not (compiler := shutil.which("cc") or shutil.which("gcc") or shutil.which("clang")):
        raise Unsupported(f"booting {system.name} needs a C compiler: sudo apt install gcc")
    with tempfile.TemporaryDirectory(prefix="npusim-") as folder:
        output = Path(folder, "mps4.so")
        command = [compiler, "-shared", "-fPIC", "-o", str(output), str(source)]
        built = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if built.returncode:
            reason = built.stderr.strip().partition("\n")[0]
            raise Unsupported(f"{compiler} cannot build what {system.name} needs: {reason:.200}")
        write_entry(key, [library := output.read_bytes()])
    return library
