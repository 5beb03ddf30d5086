"""Each command's function gives what the command line gives, and prints nothing."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import npusim
from npusim import BadInput, Network, Simulator

NETWORK = Network(input=[16], layers=[{"type": "fully_connected", "units": 4}])
SAMPLES = np.random.default_rng(0).integers(-128, 128, (40, 16), dtype=np.int8)
MHZ = "platform.npu_mhz"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    npusim.save_tflite(NETWORK, folder / "m.tflite")
    simulator = Simulator(folder / "m.tflite")
    (folder / "uart.log").write_text("".join(simulator.run([x]).uart for x in SAMPLES[:2]))
    (folder / "long.log").write_text(simulator.run([SAMPLES[0]]).uart * 30)
    cycles = simulator.estimate().npu.active_cycles
    (folder / "board.csv").write_text(f"model,npu_cycles\nm.tflite,{int(1.1 * cycles)}")
    np.save(folder / "x.npy", SAMPLES)
    np.save(folder / "y.npy", np.arange(40) % 4)
    for number in range(2):
        np.save(folder / f"x{number}.npy", SAMPLES[number])
    return folder


@pytest.fixture(autouse=True)
def _among_the_files(files, monkeypatch):
    monkeypatch.chdir(files)


def types_in(value):
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return {type(value)}.union(*map(types_in, inside))


@pytest.mark.parametrize(
    ("command", "call"),
    [
        ("inspect m.tflite --disassemble", lambda: npusim.inspect("m.tflite", disassemble=True)),
        (
            "check m.tflite --platform himax-we2 --arena 64 --operators CONV_2D,PAD",
            lambda: npusim.check("m.tflite", "himax-we2", arena=64, operators=["CONV_2D", "PAD"]),
        ),
        (
            "verify m.tflite --input x0.npy --runs 1",
            lambda: npusim.verify("m.tflite", inputs="x0.npy", runs=np.int64(1)),
        ),
        (
            "crosscheck long.log m.tflite --input x0.npy --tolerance-percent 5",
            lambda: npusim.crosscheck(
                "long.log", "m.tflite", inputs=["x0.npy"], tolerance_percent=5
            ),
        ),
        ("crosscheck uart.log", lambda: npusim.crosscheck("uart.log")),
        (
            "eval m.tflite x.npy --labels y.npy",
            lambda: npusim.evaluate("m.tflite", "x.npy", labels="y.npy"),
        ),
        (
            f"sweep m.tflite --vary {MHZ}=100,200 --threshold-ms 1",
            lambda: npusim.sweep("m.tflite", vary={MHZ: np.array([100, 200])}, threshold_ms=1),
        ),
        ("calibrate board.csv -o b.toml", lambda: npusim.calibrate("board.csv", output="b.toml")),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_function_gives_its_commands_json_in_silence(cli, capfd, files, command, call):
    before = set(files.iterdir())
    found = call()
    assert capfd.readouterr() == ("", "")
    assert set(files.iterdir()) - before <= {files / "b.toml"}
    finished, document = cli(*command.split(), "--json", "-"), found.to_json()
    assert document == finished.json
    assert found.passed == (finished.status == 0)
    assert [each.to_json() for each in found.findings] == document["findings"]
    assert {"schema", "checks", "notes"} <= set(document)
    assert types_in(document) <= {dict, list, str, int, float, bool, type(None)}


@pytest.mark.parametrize(
    ("inputs", "passed"),
    [
        (list(SAMPLES[:2]), True),
        ([[SAMPLES[0]], [SAMPLES[1].tobytes()]], True),
        (["x0.npy", SAMPLES[1]], True),
        (SAMPLES[0], False),
    ],
)
def test_inputs_can_be_arrays(inputs, passed):
    assert npusim.crosscheck("uart.log", NETWORK, inputs=inputs).passed == passed


def test_arrays_reach_verify_and_the_expected_outputs():
    assert npusim.verify(NETWORK, inputs=SAMPLES[0], runs=0).to_json()["inputs"] == ["int8 [16]"]
    [right] = Simulator(NETWORK).infer([SAMPLES[0]])
    for expected, passed in (right, True), (~right, False):
        options = {"inputs": SAMPLES[0], "expected": expected, "inferences": 1}
        assert npusim.crosscheck("uart.log", NETWORK, **options).passed == passed


def test_a_list_of_operators_can_be_longer_than_a_files_name():
    operators = ["ETHOS_U", *["DEPTHWISE_CONV_2D"] * 20]
    assert npusim.check(NETWORK, operators=operators, arena=1.5 * 1024).passed


def test_rows_that_are_not_kept_still_reach_the_file(tmp_path):
    found = npusim.evaluate(NETWORK, "x.npy", json=tmp_path / "e.json", keep_rows=False)
    assert len(json.loads((tmp_path / "e.json").read_text())["samples"]) == len(SAMPLES)
    with pytest.raises(BadInput, match="not kept"):
        found.to_json()


def test_a_calibration_is_written_only_on_request(files, tmp_path):
    before = set(files.iterdir())
    found = npusim.calibrate(files / "board.csv")
    assert set(files.iterdir()) == before
    (tmp_path / "p.toml").write_text(found.platform_text)
    cycles = Simulator("m.tflite", tmp_path / "p.toml").estimate().npu.active_cycles
    assert cycles == found.to_json()["measurements"][0]["after"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: npusim.check(), "missing a required argument"),
        (lambda: npusim.check(None), "a path or a Network"),
        (lambda: npusim.check(NETWORK, platfrom="x"), "did you mean 'platform'"),
        (lambda: npusim.check(NETWORK, arena=True), "arena cannot be True"),
        (lambda: npusim.check(NETWORK, operators=[1]), "operators cannot be"),
        (lambda: npusim.check(NETWORK, operators=Path("absent")), "No such file"),
        (lambda: npusim.evaluate(NETWORK, "x.npy", output_dir="x" * 300), "cannot be written"),
        (lambda: npusim.inspect(NETWORK, settings=["a=1"]), "give a dictionary"),
        (lambda: npusim.verify(NETWORK, runs=-1), "runs cannot be -1"),
        (lambda: npusim.verify(NETWORK, inputs=[]), "inputs cannot be"),
        (lambda: npusim.verify(NETWORK, inputs=np.zeros(3)), "got float64"),
        (lambda: npusim.crosscheck("uart.log", inputs=SAMPLES[0]), "for a simulation"),
        (lambda: npusim.crosscheck("x" * 5000), "no such file"),
        (lambda: npusim.evaluate(NETWORK, SAMPLES), "give a path"),
        (lambda: npusim.evaluate(NETWORK, "x.npy", jobs=0), "jobs cannot be 0"),
        (lambda: npusim.sweep(NETWORK, vary=[100]), "give a dictionary"),
        (lambda: npusim.sweep(NETWORK, vary={MHZ: [object()]}), "give numbers"),
        (lambda: npusim.sweep(NETWORK, vary={MHZ: []}), "no values"),
        (lambda: npusim.calibrate("a\0.csv"), "give a path"),
    ],
)
def test_a_wrong_argument_is_bad_input(call, message):
    with pytest.raises(BadInput, match=message):
        call()


def test_workers_do_not_run_an_unguarded_script_again(tmp_path):
    (tmp_path / "script.py").write_text(
        "import npusim\n"
        "print('began')\n"
        f"print(len(npusim.sweep('m.tflite', vary={{'{MHZ}': [31, 32]}}, jobs=2).points))\n"
        "print(npusim.evaluate('m.tflite', 'x.npy', jobs=2).to_json()['count'])\n"
    )
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["began", "2", "40"], "")
