import subprocess
import sys
from functools import cache

import pytest

import npusim
from tests.support import bare_metal as metal


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """`built(board, *arguments)` gives the ELF file, which is built once."""
    metal.need("qemu-system-arm", "arm-none-eabi-gcc", "cc")
    return cache(lambda *given: metal.build(tmp_path_factory.mktemp("elf") / "app.elf", *given))


@pytest.fixture
def case(built, tmp_path):
    """`case(name)` gives the image of cases.c, and the `--data` that makes it run that function."""

    def prepare(
        name, system="corstone-300", *, stream=None, output=metal.SRAM, number=0,
        on_fault="print_and_spin", registers=(), writes=(), flags=(),
    ):  # fmt: skip
        board = metal.BOARDS[system]
        elf = built(board, "-nostdlib", "-ffreestanding", "cases.c", *flags)
        loads, pmu_base, symbols = {}, 0, metal.functions(elf)
        if stream:
            registers = metal.setting_up(stream, output) | dict(registers)
            pmu_base = stream.spec.generation.pmu_base
            loads = {metal.COMMANDS: stream.data, metal.SOURCE: metal.words(metal.NEW)}
            loads[output] = metal.words(metal.OLD)
        writes = [*writes, *((board[2] + at, value) for at, value in dict(registers).items())]
        head = symbols[name], symbols[on_fault], number, output, pmu_base, len(writes)
        loads[0x8000_0000] = metal.words(*head, *(word for pair in writes for word in pair))
        for address, data in loads.items():
            (tmp_path / f"{address:x}.bin").write_bytes(data)
        return elf, [f"{tmp_path}/{address:x}.bin@{address:#x}" for address in loads]

    return prepare


@pytest.fixture
def boot(case):
    def run(name, system="corstone-300", *, options=None, **given):
        elf, data = case(name, system, **given)
        options = {"timeout_s": 30, "platform": system} | (options or {})
        if stream := given.get("stream"):
            options["npu"] = stream.spec.name
        return npusim.boot(elf, data=data + options.pop("data", []), **options)

    return run


@pytest.fixture
def arguments(case):
    """`arguments(name)` gives the command line that runs a case."""

    def of(name, **given):
        elf, data = case(name, **given)
        return ["boot", elf, "--timeout-s=30", *(f"--data={each}" for each in data)]

    return of


@pytest.fixture
def spawn():
    """Start npusim as a process of its own, which does not outlive the test."""
    started = []

    def start(*given, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-m", "npusim", *map(str, given)]
        started.append(subprocess.Popen(command, **pipes | options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
