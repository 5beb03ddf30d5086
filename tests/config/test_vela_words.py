import pytest

import npusim
from npusim import Simulator
from tests.support.builds import saved
from tests.support.vela_faults import MAP, convolving


@pytest.fixture
def model(tmp_path):
    return saved(tmp_path, convolving(MAP))


def test_a_word_reaches_vela_and_gives_a_build_of_its_own(model):
    builds = (Simulator(model, vela_options=w) for w in ([], ["--ignore-ops", "CONV_2D"]))
    assert [len(each.workloads[0].programs) for each in builds] == [1, 0]


@pytest.mark.parametrize(
    "word",
    ["--output-dir", "--output-d=out", "--output-format=raw", "--acc=ethos-u55-32", "--config",
     "--supported-ops-report", "--memory-mode=Sram_Only", "--version", "-h", "--", "a\0"],
)  # fmt: skip
def test_a_word_that_would_change_the_output_or_the_npu_is_refused(model, word):
    with pytest.raises(npusim.BadInput, match="vela_options"):
        npusim.check(model, vela_options=[word])


def test_a_word_that_vela_does_not_know_gets_a_short_error(cli, model):
    done = cli("run", model, "--vela-option", "--fastest")
    assert done.status == 2
    assert "unrecognized arguments: --fastest" in " ".join(done.err.split())


def test_the_command_that_a_check_prints_has_the_words(model, tmp_path):
    build = saved(tmp_path, Simulator(model, npu="ethos-u55-128").workloads[0].binary, "b.tflite")
    checked = npusim.check(build, npu="ethos-u65-256", vela_options=["--tensor-allocator=Greedy"])
    commands = [line for finding in checked.findings for line in finding.commands]
    assert any("--tensor-allocator=Greedy" in line for line in commands)
