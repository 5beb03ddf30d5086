"""The launchers, started with the flags that the FVP's callers pass and judged as they judge."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import npusim
from npusim.cli import main
from npusim.cli.fvp.__main__ import stand_in
from npusim.cli.fvp.launchers import write_launchers
from tests.support.bare_metal import BOARDS, NEW, SRAM, copying, words

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the launchers are for Linux")

U55, U65 = "FVP_Corstone_SSE-300_Ethos-U55", "FVP_Corstone_SSE-300_Ethos-U65"
SSE_310, SSE_315, SSE_320 = (f"FVP_Corstone_SSE-{number}" for number in (310, 315, 320))
TIME_LIMIT = "Info: Simulation is stopping. Reason: CPU time has been exceeded."
# The lines that fail ExecuTorch's run_fvp.sh and runner_utils.py. They include MLIA's.
PROBLEM = re.compile(rf"^(?:[EF]|\[critical\]|.*Hard fault|.*Assertion|{TIME_LIMIT}).*", re.M)


def headless(name):
    """What MLIA, ExecuTorch and the kit's tests all pass. With no shell, the quotes arrive too."""
    board = "mps4_board" if name in (SSE_315, SSE_320) else "mps3_board"
    keys = "telnetterminal0.start_telnet=0", "uart0.out_file='-'", "uart0.shutdown_on_eot=1"
    keys = [f"{board}.{key}" for key in (*keys, "visualisation.disable-visualisation=1")]
    return parameters(*keys, *["vis_hdlcd.disable_visualisation=1"] * (board == "mps4_board"))


def parameters(*assignments, prefix=""):
    return [word for each in assignments for word in ("-C", prefix + each)]


def prefix_of(name):
    return "mps4_board.subsystem." * (name in (SSE_315, SSE_320))


def launch(path, *arguments, **options):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "timeout": 60} | options
    command = [path, *map(str, arguments)]
    return subprocess.run(command, stderr=subprocess.STDOUT, text=True, **options)


@pytest.fixture(scope="session")
def launchers(tmp_path_factory):
    write_launchers(folder := tmp_path_factory.mktemp("fvp"))
    return folder


@pytest.fixture
def fvp(monkeypatch, capfd):
    """Run what a launcher runs, but in this process, which is much quicker."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fvp", *map(str, arguments)])
        return main(stand_in), "".join(capfd.readouterr())

    return run


@pytest.fixture
def flags(case):
    def of(*arguments, **given):
        elf, data = case(*arguments, **given)
        return ["-a", elf, *(word for each in data for word in ("--data", each))]

    return of


def test_a_copy_of_a_launcher_runs_as_mlia_starts_it(launchers, flags, tmp_path):
    [models] = (launchers / "models").iterdir()
    copy = shutil.copy(models / SSE_320, tmp_path)
    (tmp_path / "numpy.py").write_text("raise SystemExit('the working folder was imported')")
    environment = {"PYTHONHOME": str(launchers / "python"), "PYTHONPATH": str(tmp_path)}
    given = flags("sleeps", "corstone-320", stream=copying("ethos-u85-512"))
    given += parameters("ethosu.num_macs=512", prefix=prefix_of(SSE_320)) + headless(SSE_320)
    with (tmp_path / "numpy.py").open() as stdin:
        done = launch(
            copy, *given, "--stat", cwd=tmp_path, env=os.environ | environment, stdin=stdin
        )
        assert os.lseek(stdin.fileno(), 0, os.SEEK_CUR) == 0  # a shell's loop may be reading it
    assert (done.returncode, PROBLEM.findall(done.stdout)) == (0, [])
    assert done.stdout.startswith("npusim ") and f"\n{NEW:08x}\n" in done.stdout
    assert "active cycles in 1 stream" in done.stdout


@pytest.mark.parametrize(
    ("name", "macs", "npu"),
    [
        (U55, None, "ethos-u55-128"),
        (U55, 32, "ethos-u55-32"),
        (U65, None, "ethos-u65-256"),
        (SSE_310, 256, "ethos-u55-256"),
        (SSE_310 + "_Ethos-U65", 512, "ethos-u65-512"),
        (SSE_315, None, "ethos-u65-256"),
        (SSE_320, 2048, "ethos-u85-2048"),
    ],
)
def test_the_firmware_finds_the_npu_that_the_name_and_the_flags_ask_for(
    fvp, flags, name, macs, npu
):
    sized = parameters(f"ethosu.num_macs={macs}", prefix=prefix_of(name)) if macs else []
    system = "corstone-" + re.search(r"SSE-(\d+)", name)[1]
    status, text = fvp(
        name, *sized, *headless(name), *flags("identifies", system), "--timelimit=30"
    )
    assert (status, PROBLEM.findall(text)) == (0, [])
    config = int(re.findall(r"(?m)^[0-9a-f]{8}$", text)[1], 16)
    assert f"ethos-u{(55, 65, 85)[config >> 28]}-{1 << (config & 15)}" == npu


@pytest.mark.parametrize("name", [U55, SSE_320])
def test_executorchs_tests_exchange_files_through_semihosting(fvp, built, tmp_path, name):
    board = BOARDS["corstone-300" if name == U55 else "corstone-320"]
    elf = built(board, "--specs=rdimon.specs", "hosted.c")
    (folder := tmp_path / "it's a=folder").mkdir()
    (folder / "i0.bin").write_text("the input")
    given = parameters(
        "ethosu.num_macs=128",
        "cpu0.semihosting-enable=1",
        "cpu0.semihosting-stack_base=0",
        "cpu0.semihosting-heap_limit=0",
        f"cpu0.semihosting-cwd={folder}",
        "ethosu.extra_args='--fast'",
        "cpu0.semihosting-cmd_line='executor_runner r i0.bin w out-0.bin'",
        prefix=prefix_of(name),
    )
    given += parameters("mps4_board.uart0.unbuffered_output=1") * (name == SSE_320)
    status, text = fvp(name, *given, *headless(name), "-a", elf, "--timelimit", 30)
    assert (status, PROBLEM.findall(text)) == (0, [])
    assert "executor_runner has 4 arguments\nnput done\ndone\n" in text
    assert (folder / "out-0.bin").read_text() == "new!"


def test_the_kits_manual_loads_dumps_and_logs(fvp, case, tmp_path):
    elf, data = case("copies_word", number=NEW)
    (source := tmp_path / "a@Memory:b=c").write_bytes(words(7))
    given = [f"--data={each}" for each in (*data, f"cpu0={source}@Memory:{SRAM:#x}")]
    given += ["--dump", f"cpu0={tmp_path}/output.bin@Memory:{SRAM:#x},0x8", elf]
    given += parameters(
        f"mps3_board.uart0.out_file={tmp_path}/uart.log",
        'ethosu.extra_args=="--fast"',
        "cpu0.CFGITCMSZ=10",
        "cpu0.INITSVTOR=0x10000000",
        "mps3_board.visualisation.disable-visualisation=true",
    )
    assert fvp(U55, *given, "--timelimit", 30)[0] == 0
    assert (tmp_path / "output.bin").read_bytes() == words(7, NEW)
    assert (tmp_path / "uart.log").read_text() == "00000007\n"


def test_standard_input_stands_in_for_the_telnet_window(launchers, flags):
    done = launch(launchers / U55, *flags("echoes"), "--timelimit=30", stdin=None, input="ok.")
    assert done.returncode == 0 and "\nready\nOK.\nnpusim: " in done.stdout


@pytest.mark.parametrize("name", ["reports_error", "reads_nowhere", "never_starts", "busy"])
def test_a_failed_run_shows_in_the_status_and_in_the_text(fvp, flags, name):
    status, text = fvp(
        U55, *headless(U55), *flags(name), "--timelimit", 30 - 29.8 * (name == "busy")
    )
    problems = PROBLEM.findall(text)
    assert status == 1 and problems[-1].startswith("ERROR - npusim: ")
    assert (TIME_LIMIT in problems) == (name == "busy")


@pytest.mark.parametrize(
    ("name", "line", "named"),
    [
        (U55, "--cyclelimit 100", "--cyclelimit"),
        (U55, "--time 5", "--time"),
        (U55, "--timelimit nan", "--timelimit"),
        (U55, "--timelimit soon", "--timelimit"),
        (U55, "-a second.axf", "one ELF file"),
        (U55, "--data cpu1=x@0", "cpu1"),
        (U55, "--dump x@Secure:0,4", "--dump x@Secure"),
        (U55, "-C ethosu.num_macs=512", "ethosu.num_macs=512"),
        (U55, "-C ethosu.num_macs", "ethosu.num_macs"),
        (U55, "-C 'ethosu.extra_args=--fast --pmu-trace t.gz'", "--pmu-trace"),
        (U55, "-C cpu0.CFGDTCMSZ=9", "CFGDTCMSZ"),
        (U55, "-C cpu0.semihosting-enable=0", "semihosting-enable"),
        (U55, "-C cpu0.semihosting-stack_base=0x20080000", "stack_base"),
        (U55, "-C mps3_board.uart0.shutdown_on_eot=0", "shutdown_on_eot"),
        (U55, "-C mps3_board.v_path=video/python", "v_path"),
        (U55, "-C 'odd\nkey=1'", "odd key"),
        (SSE_320, "-C ethosu.num_macs=128", "mean mps4_board.subsystem.ethosu.num_macs"),
        (SSE_320, "-C mps4_board.subsystem.cpu0.INITSVTOR=0x90000000", "INITSVTOR"),
        (SSE_320, "", "missing.axf"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(fvp, name, line, named):
    status, text = fvp(name, "-a", "missing.axf", *shlex.split(line))
    [problem] = PROBLEM.findall(text)
    assert status == 2 and named in problem and text.endswith(problem + "\n")


@pytest.mark.parametrize("flag", ["--version", "-l"])
def test_a_question_needs_no_firmware(fvp, flag):
    status, text = fvp(U65, flag)
    assert (status, PROBLEM.findall(text)) == (0, []) and npusim.__version__ in text
    assert ("ethosu.num_macs" in text) == (flag == "-l")


def test_odd_paths_stay_text_and_a_lost_python_is_a_failure(tmp_path):
    odd = tmp_path / 'it\'s "$(touch ran)" `touch ran` {a}\n\udcff'
    odd.mkdir()
    (odd / "python").symlink_to(sys.prefix)
    (odd / "npusim").symlink_to(Path(npusim.__file__).parent)
    (odd / "firmware_model").symlink_to(Path(npusim.__file__).parents[1] / "firmware_model")
    python = odd / "python" / Path(sys.executable).relative_to(sys.prefix)
    assert launch(python, "-m", "npusim", "fvp-launchers", "the fvp", cwd=odd).returncode == 0
    launcher = odd / "the fvp" / "VHT_Corstone_SSE-320"
    done = launch(launcher, "--version", cwd=tmp_path)
    assert done.returncode == 0 and SSE_320 in done.stdout and not (tmp_path / "ran").exists()

    (odd / "python").unlink()
    done = launch(launcher, "--version")
    assert done.returncode == 2 and PROBLEM.search(done.stdout)


@pytest.mark.parametrize("kind", ["program", "link", "folder", "pipe"])
def test_only_our_own_launchers_are_replaced(cli, tmp_path, kind):
    folder = tmp_path / "fvp"
    assert [cli("fvp-launchers", folder).status for _ in range(2)] == [0, 0]
    (folder / U55).unlink()
    [theirs] = folder.glob(f"models/*/{SSE_320}")
    theirs.unlink()
    {
        "program": lambda: theirs.write_bytes(b"\x7fELF"),
        "link": lambda: theirs.symlink_to(tmp_path / "elsewhere"),
        "folder": theirs.mkdir,
        "pipe": lambda: os.mkfifo(theirs),
    }[kind]()
    before = {path: path.lstat().st_ino for path in tmp_path.rglob("*")}
    done = cli("fvp-launchers", folder)
    assert done.status == 2 and str(theirs) in done.err
    assert {path: path.lstat().st_ino for path in tmp_path.rglob("*")} == before
