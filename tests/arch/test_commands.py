import re
import subprocess
import sys

import pytest
from ethosu.vela.ethos_u55_regs.ethos_u55_regs import cmd0, cmd1

from npusim import Network, Simulator, save_tflite
from npusim.arch.commands import COMMANDS, WIDE
from npusim.arch.events import event_numbers
from npusim.arch.spec import NPUS, U55, U65, U85, npu_with_config
from npusim.program.disassembly import disassemble


@pytest.mark.parametrize("family", COMMANDS)
def test_no_two_opcodes_share_a_name(family):
    assert len(set(COMMANDS[family].values())) == len(COMMANDS[family])


def test_the_u65_table_is_velas():
    velas = {each.value: each.name for each in cmd0} | {
        WIDE | each.value: each.name for each in cmd1
    }
    ours = {
        code: f"NPU_{'' if n.startswith('OP_') else 'SET_'}{n}" for code, n in COMMANDS[U65].items()
    }
    assert ours == velas


def test_each_npu_is_found_by_its_config_word():
    assert all(npu_with_config(spec.config) is spec for spec in NPUS.values())


@pytest.mark.parametrize(("generation", "count"), [(U55, 74), (U65, 74), (U85, 171)])
def test_pmu_events_are_as_many_as_arm_lists_and_numbered_once(generation, count):
    assert len(set(event_numbers(generation).values())) == len(event_numbers(generation)) == count


@pytest.mark.parametrize("npu", ["ethos-u55-128", "ethos-u85-1024"])
def test_disassembly_names_every_command_as_vela_does(npu, tmp_path):
    layers = [{"type": "conv", "filters": 40, "kernel": 3}, {"type": "softmax"}]
    save_tflite(Network(input=[6, 6, 8], layers=layers), tmp_path / "m.tflite")
    arguments = ["m.tflite", "--accelerator-config", npu, "--verbose-register-command-stream"]
    vela = subprocess.run(
        [sys.executable, "-m", "ethosu.vela", *arguments],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    velas = [
        name.replace("SET_OP_", "SET_") for name in re.findall(r"NPU_(?:SET|OP)_\w+", vela.stdout)
    ]
    [program] = Simulator(tmp_path / "output" / "m_vela.tflite").workloads[0].programs
    assert len(velas) > 100
    assert [line.command for line in disassemble(program)] == velas
