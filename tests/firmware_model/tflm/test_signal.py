from dataclasses import replace

import numpy as np
import pytest

import npusim
from firmware_model.runtime.model import Model
from firmware_model.tflm.kernels import signal
from firmware_model.tflm.support import RESOLVER_METHODS, host_findings
from firmware_model.tflm.writer import write_tflite
from npusim.errors import BadInput
from npusim.findings import Severity
from tests.firmware_model.tflm import signal_models as models
from tests.firmware_model.tflm.arena_models import custom
from tests.firmware_model.tflm.graphs import tensor
from tests.support.builds import saved
from tests.support.hal import host_interpreter, infer
from tests.support.reference import run_tflm_many, try_tflm


def written(outputs):
    """The bytes of the outputs, without the frames that a framer or a stacker calls invalid."""
    is_invalid = outputs[-1].dtype == bool and not outputs[-1].item()
    return [each.tobytes() for each in outputs[is_invalid:]]


def assert_as_tflite_micro(model, runs):
    """Also after a reset, and `has_state` says whether the reset is needed."""
    name, interpreter = model.subgraphs[0].operators[0].name, host_interpreter(model)
    expected = list(map(written, run_tflm_many(write_tflite(model), runs)))
    assert host_findings(model) == []
    for _ in range(2):
        assert [written(infer(interpreter, inputs)) for inputs in runs] == expected, name
        if model.has_state:
            interpreter.reset()


def test_every_signal_operator_of_tflite_micro_has_a_kernel():
    assert set(signal.KERNELS) == {name for name in RESOLVER_METHODS if name.startswith("Signal")}


@pytest.mark.parametrize("seed", range(6))
def test_each_operator_gives_tflite_micros_bytes_over_many_inferences(seed):
    rng = np.random.default_rng(seed)
    for model in models.one_of_each(rng):
        assert_as_tflite_micro(model, [models.inputs_for(rng, model) for _ in range(12)])


@pytest.mark.parametrize("dtype", ["int16", "int32", "float32"])
@pytest.mark.parametrize("name", ["SignalRfft", "SignalIrfft"])
def test_a_transform_of_every_radix_gives_tflite_micros_bytes(name, dtype):
    rng = np.random.default_rng(0)
    for length in (4, 6, 10, 16, 90, 400, 480, 512):
        given = length - length // 5 if name == "SignalRfft" else None
        model = models.transform(name, dtype, length, given)
        assert_as_tflite_micro(model, [models.inputs_for(rng, model) for _ in range(6)])


def test_the_logarithm_is_right_in_every_segment_of_its_table():
    numbers = np.arange(2**16, 2**17, 37, dtype=np.uint32) >> np.uint32([[0], [8], [15]])
    source, output = (tensor((numbers.size,), dtype) for dtype in ("uint32", "int16"))
    settings = {"input_correction_bits": 0, "output_scale": 2**15 + 2**12}
    model = custom("SignalFilterBankLog", [source], [output], **settings)
    assert_as_tflite_micro(model, [[numbers.ravel()]])


def test_a_root_rounds_to_the_nearest_and_saturates():
    roots = 0, 1, 2, 2**16 - 1, 2**16, 2**32 - 1
    numbers = np.uint64([n * n + more for n in roots for more in (0, n, n + 1, 2 * n)])
    source, output = (tensor(numbers.shape, dtype) for dtype in ("uint64", "uint32"))
    model = custom("SignalFilterBankSquareRoot", [source, models.BITS], [output])
    assert_as_tflite_micro(model, [[numbers, np.int32(0)]])


def test_an_output_that_energy_writes_in_part_gets_a_note():
    model, pairs = models.energy(8, 2, 5), np.arange(16, dtype=np.int16)
    assert infer(host_interpreter(model), [pairs])[0].tolist() == [0, 0, 41, 85, 145, 0, 0, 0]
    (finding,) = host_findings(model)
    assert finding.severity is Severity.NOTE and "[2:5]" in finding.detail


def test_a_stacker_holds_its_last_stack_while_it_has_no_new_one():
    interpreter = host_interpreter(models.stacker(1, 0, 1, 2))
    stacks = [infer(interpreter, [n])[0].tolist() for n in (1, 2, 3, 4)]
    assert stacks == [[0, 0], [1, 2], [1, 2], [3, 4]]


def changed(model, **fields):
    (graph,) = model.subgraphs
    return Model((replace(graph, operators=(replace(graph.operators[0], **fields),)),))


SHORTS = tensor((2, 6), "int16")


@pytest.mark.parametrize(
    ("model", "words", "stops"),
    [
        (models.transform("SignalRfft", "int16", 28), "no prime factor above 5", True),
        (models.transform("SignalIrfft", "float32", 15), "must be even", True),
        (models.transform("SignalRfft", "int16", 2), "at least 4", True),
        (models.transform("SignalRfft", "int16", 16, 20), "longer than fft_length", False),
        (custom("SignalRfft", [SHORTS], [SHORTS], T=0, fft_length=4), "T is not", True),
        (models.energy(8, 0, 9), "outside the tensors", False),
        (models.framer(4, 8, prefill=True), "prefill needs", False),
        (models.stacker(4, 1, 1, 4), "from 1 to 3", False),
        (models.overlap_add("int16", 4, 5), "from 1 to 4", False),
        (models.delay(4, -1), "delay_length is -1", False),
        (models.window(np.random.default_rng(0), 4, 32), "from 0 to 31", False),
        (changed(models.delay(4, 1), custom_options=b""), "options are missing", False),
    ],
)
def test_what_tflite_micro_cannot_run_fails_the_check_and_is_refused(model, words, stops):
    """The others have no defined result, since the kernel goes outside its memory."""
    (finding,) = host_findings(model)
    assert finding.severity is Severity.FAIL and words in finding.detail
    with pytest.raises(BadInput, match=words):
        host_interpreter(model, computes=False)
    if stops:
        inputs = models.inputs_for(np.random.default_rng(0), model)
        assert try_tflm(write_tflite(model), inputs) is None


def test_damaged_options_give_a_finding_or_a_short_error():
    rng = np.random.default_rng(0)
    refused = 0
    for model in 10 * [*models.one_of_each(rng), models.transform("SignalRfft", "int16", 16)]:
        packed = bytearray(model.subgraphs[0].operators[0].custom_options)
        packed[-1 - rng.integers(min(len(packed), 16))] = rng.integers(256)
        damaged = changed(model, custom_options=bytes(packed))
        if all(finding.passed for finding in host_findings(damaged)):
            infer(host_interpreter(damaged), models.inputs_for(rng, model))
        else:
            refused += 1
            with pytest.raises(BadInput):
                host_interpreter(damaged)
    assert refused > 30


def test_a_front_end_that_vela_compiles_keeps_its_state_until_a_reset(tmp_path):
    rng = np.random.default_rng(0)
    model = models.front_end(rng)
    runs = [[rng.integers(-9000, 9000, 64, np.int16)] for _ in range(5)]
    expected = [outputs[0].tolist() for outputs in run_tflm_many(write_tflite(model), runs)]
    assert len(np.unique(expected)) > 10
    simulator = npusim.Simulator(saved(tmp_path, model), npu="ethos-u55-128")
    for _ in range(2):
        assert [simulator.infer(inputs)[0].tolist() for inputs in runs] == expected
        simulator.reset()


def test_check_does_not_blame_vela_for_the_bins_that_energy_leaves_unwritten(cli, tmp_path):
    done = cli("check", saved(tmp_path, models.front_end(np.random.default_rng(0), first_bin=9)))
    assert done.status == 0, done.out


def test_a_timing_only_run_gives_the_same_rough_times(cli, tmp_path):
    path = saved(tmp_path, models.front_end(np.random.default_rng(0)))
    full, timed = (cli("run", path, "--json", "-", *more) for more in ([], ["--timing-only"]))
    assert (full.status, timed.status) == (0, 0)
    assert full.json["latency_ms"] == timed.json["latency_ms"]
