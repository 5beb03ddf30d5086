"""The command's files, its terminal, its refusals, and what it leaves behind."""

import os
import pty
import select
import shutil
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path

import numpy as np
import pytest

from npusim.emulation.image import Image
from npusim.emulation.systems import SYSTEMS
from npusim.errors import BadInput
from tests.support.bare_metal import BOARDS, NEW, shown, words

BARE = "-nostdlib", "-ffreestanding", "cases.c"
QSPI = 0x2800_0000
MEMORIES = 0x0004_0000, 0x0110_0000, 0x0210_0000, 0x2001_0000, 0x2110_0000, QSPI


def refusal(done):
    assert done.status == 2 and done.err.count("\n") == 1, done.err
    return done.err


def children(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


def test_data_and_dumps_reach_every_memory_under_both_its_addresses(boot, tmp_path):
    random = np.random.default_rng(0)
    loads = {at: random.bytes(40_001) for at in (*MEMORIES, 0x6000_0001, 0xE000_0000 - 40_001)}
    options = {"data": [], "dump": []}
    for n, (address, data) in enumerate(loads.items()):
        aliases = [address, address | 0x1000_0000 * (address in MEMORIES)]
        (tmp_path / f"in{n}").write_bytes(data)
        options["data"].append(f"{tmp_path}/in{n}@{aliases[n % 2]:#x}")
        options["dump"].append(f"{tmp_path}/out{n}@{aliases[1 - n % 2]},{len(data)}")
    booted = boot("copies_word", "corstone-320", output=QSPI, options=options)
    assert words(*shown(booted)) == loads[QSPI][:4]
    assert [(tmp_path / f"out{n}").read_bytes() for n in range(len(loads))] == [*loads.values()]


def test_a_dump_shows_what_the_cpu_wrote(boot, tmp_path):
    boot(
        "copies_word",
        output=0x2001_0000,
        number=NEW,
        options={"dump": f"{tmp_path}/a@0x30010004,4"},
    )
    assert (tmp_path / "a").read_bytes() == words(NEW)


def test_a_slow_reader_loses_nothing_that_the_uart_sends(boot):
    pauses = iter([0.2])
    options = {"show": lambda _: time.sleep(next(pauses, 0))}
    assert (
        boot("chatters", number=26_000, options=options).uart == "abcdefghijklmnopqrstuvwxyz" * 1000
    )


def test_a_reader_that_leaves_ends_the_boot_as_a_broken_pipe(boot):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb", buffering=0) as pipe, pytest.raises(BrokenPipeError):
        boot("busy", options={"show": pipe.write})


def test_standard_input_is_typed_to_the_uart(arguments, spawn):
    out, _ = spawn(*arguments("echoes"), "--uart=-").communicate(b"some text " * 60 + b".")
    assert out == b"ready\n" + b"SOME TEXT " * 60 + b"."


def test_a_terminal_passes_each_key_at_once_and_is_put_back(arguments, spawn):
    ours, theirs = pty.openpty()
    name, before = os.ttyname(theirs), termios.tcgetattr(theirs)
    process = spawn(
        *arguments("echoes"),
        stdin=theirs,
        start_new_session=True,
        preexec_fn=lambda: os.close(os.open(name, os.O_RDWR)),  # it becomes the process's own
    )
    assert process.stdout.readline() == b"ready\n"
    for key in b"hi.":
        os.write(ours, bytes([key]))
        assert process.stdout.read(1) == bytes([key]).upper()
    assert process.wait(30) == 0 and termios.tcgetattr(theirs) == before
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(
    ("name", "sent"),
    [("busy", signal.SIGINT), ("busy_with_npu", signal.SIGTERM), ("busy", signal.SIGKILL)],
)
def test_a_signal_leaves_nothing_behind(arguments, spawn, tmp_path, name, sent):
    (folder := tmp_path / "empty").mkdir()
    process = spawn(
        *arguments(name),
        env=os.environ | {"TMPDIR": str(folder)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert process.stdout.readline() == b"busy\n"
    [qemu] = children(process.pid)
    sockets = {
        str(link).removeprefix("socket:[").rstrip("]")
        for pid in (process.pid, qemu)
        for link in map(Path.readlink, Path(f"/proc/{pid}/fd").iterdir())
    }
    on_network = {row.split()[9] for row in Path("/proc/net/tcp").read_text().splitlines()}
    assert not sockets & on_network
    with os.fdopen(os.pidfd_open(int(qemu))) as ended:
        process.send_signal(sent)
        _, errors = process.communicate()
        assert select.select([ended], [], [], 10)[0] and not any(folder.iterdir())
    if sent != signal.SIGKILL:
        assert process.returncode == 1 and f"stopped in {name} (0x" in errors.decode()


@pytest.mark.parametrize("name", ["loads_float", "loads_vector", "loads_unaligned"])
def test_an_access_that_is_not_modelled_is_refused_and_leaves_nothing(
    cli, arguments, tmp_path, name
):
    command = *arguments(name), "--json", tmp_path / "a.json", f"--dump={tmp_path}/a@0,4"
    before = children(os.getpid()), set(tmp_path.iterdir())
    assert f"in {name} (0x" in refusal(cli(*command))
    assert (children(os.getpid()), set(tmp_path.iterdir())) == before


def test_a_good_boot_leaves_no_process_and_no_open_file(boot):
    before = children(os.getpid()), len(list(Path("/proc/self/fd").iterdir()))
    assert boot("identifies").passed
    assert (children(os.getpid()), len(list(Path("/proc/self/fd").iterdir()))) == before


def test_a_file_that_is_not_for_a_corstone_is_refused(cli, built, tmp_path):
    good = built(BOARDS["corstone-300"], *BARE)
    (tmp_path / "text").write_text("hello")
    (tmp_path / "short").write_bytes(good.read_bytes()[:300])
    (source := tmp_path / "a.c").write_text("void _start(void) {}")
    for name, flags in ("a", "-mcpu=cortex-a7 -mthumb"), ("object", "-mcpu=cortex-m55 -c"):
        command = ["arm-none-eabi-gcc", "-nostdlib", *flags.split(), source, "-o", tmp_path / name]
        subprocess.run(command, check=True)
    for path, cause in {
        tmp_path / "missing": "No such file",
        tmp_path / "text": "not an ELF file",
        tmp_path / "short": "damaged or cut short",
        tmp_path / "a": "built for a Cortex-A",
        tmp_path / "object": "not an object file",
        sys.executable: "not for a Cortex-M",
        built((0x0800_0000, 0x0800_0400, 0, 0, 0), *BARE): "no memory for its",
    }.items():
        assert cause in refusal(cli("boot", path, "--timeout-s=30"))


def test_damage_to_an_image_never_gives_a_traceback(built):
    data, random = built(BOARDS["corstone-300"], *BARE).read_bytes(), np.random.default_rng(0)
    refused = 0
    for _ in range(200):
        damaged = bytearray(data)
        for at in random.integers(-800, 120, 8):  # the headers lie at both ends
            damaged[at] = random.choice([0, 1, 8, 0x7F, 0xFF])
        try:
            image = Image(bytes(damaged))
        except BadInput:
            refused += 1
        else:
            image.misfit(SYSTEMS["corstone-300"])
            assert "0x00000500" in image.place(0x500)
    assert 0 < refused < 200


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--platform=corstone-320", "it is linked for corstone-300"),
        ("--platform=himax-we2", "boots only on"),
        ("--data={elf}@0x40000000", "no memory for"),
        ("--data={elf}@0x2007ff00", "no memory for"),
        ("--data={elf}", "write FILE@ADDRESS"),
        ("--dump={elf}.bin@0xdfffffff,2", "no memory for 2 bytes"),
        ("--dump={elf}@0,4", "would overwrite an input"),
        ("--semihosting-dir={elf}", "no such folder"),
        ("--set=model.path=1", "only keys of platform and limits"),
        ("--set=platform.memories=1", "memories"),
        ("--timeout-s=nan", "timeout"),
    ],
)
def test_a_bad_option_is_refused(cli, arguments, option, cause):
    command = arguments("identifies")
    assert cause in refusal(cli(*command, option.format(elf=command[1])))


def test_a_missing_program_gets_one_line(cli, built, tmp_path, monkeypatch):
    elf, qemu = built(BOARDS["corstone-320"], *BARE), shutil.which("qemu-system-arm")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert "apt install qemu-system-arm" in refusal(cli("boot", elf, "--timeout-s=30"))
    (tmp_path / "qemu-system-arm").symlink_to(qemu)
    assert "apt install gcc" in refusal(cli("boot", elf, "--timeout-s=30"))
