"""Every container of a model gives the bytes of its plain `.tflite`."""

import numpy as np
import pytest

import npusim
from tests.support.pte import Pte, blob

RAW = "--output-format raw"
SEPARATE = "--separate-io-regions --cop-format COP2"
SHAPE = (1, 4, 5, 3)
A, B = np.random.default_rng(1).integers(-128, 128, (2, *SHAPE), np.int8)
QUANTIZE, DEQUANTIZE = (f"quantized_decomposed::{n}quantize_per_tensor" for n in ("", "de"))


def infer(path, inputs=(A, B)):
    return npusim.Simulator(path).infer(list(inputs))


def as_bytes(arrays):
    return [array.tobytes() for array in arrays]


@pytest.fixture(scope="module")
def plain(vela):
    outputs = infer(vela())
    assert all(len(np.unique(output)) > 20 for output in outputs)
    return outputs


@pytest.fixture
def run(tmp_path):
    def run(data, inputs=(A, B)):
        (tmp_path / "model").write_bytes(data)
        return infer(tmp_path / "model", inputs)

    return run


@pytest.mark.parametrize("options", ["--cop-format COP2", SEPARATE, RAW, f"{RAW} {SEPARATE}"])
def test_velas_other_outputs(vela, plain, options):
    assert as_bytes(infer(vela(options))) == as_bytes(plain)


def test_separate_regions_with_a_host_operator_between_two_npu_operators(vela):
    split = "--ignore-ops MUL"
    assert as_bytes(infer(vela(f"{SEPARATE} {split}"))) == as_bytes(infer(vela(split)))


def test_a_c_array(vela, plain, run):
    numbers = ", ".join(map(hex, vela().read_bytes()))
    assert as_bytes(run(f"const uint8_t model[] = {{{numbers}}};".encode())) == as_bytes(plain)


@pytest.mark.parametrize("layout", ["inline", "segment", "named data", "2024"])
def test_each_layout_of_a_pte(raw, plain, run, layout):
    pte = Pte()
    values = [pte.tensor(SHAPE, "int8") for _ in range(4)]
    if layout == "named data":
        pte.name_data(b"k" * 64, raw["weight_data"].tobytes())
        pte.delegate(blob(raw, weights_key=b"k" * 64), values)
    elif layout == "2024":
        pte.delegate(blob(raw, dimensions=4, stores_scratch=True), values, backend="ArmBackend")
    else:
        pte.delegate(blob(raw), values, in_segment=layout == "segment")
    assert as_bytes(run(pte.write(values[:2], values[2:]))) == as_bytes(plain)


def test_an_old_pte_is_permuted_between_nchw_and_the_npus_nhwc(raw, plain, run):
    def nchw(arrays):
        return [array.transpose(0, 3, 1, 2) for array in arrays]

    pte = Pte()
    values = [pte.tensor((1, 3, 4, 5), "int8") for _ in range(4)]
    pte.delegate(blob(raw, dimensions=4), values)
    assert as_bytes(run(pte.write(values[:2], values[2:]), nchw([A, B]))) == as_bytes(nchw(plain))


def test_a_pte_with_two_delegates_a_constant_and_cpu_operators(vela, raw, plain, run):
    pte = Pte()
    planar = pte.tensor((1, 3, 4, 5), "float32")
    interleaved = pte.tensor((1, 3, 4, 5), "float32", dim_order=(0, 2, 3, 1))
    a = pte.tensor((1, 3, 4, 5), "int8", dim_order=(0, 2, 3, 1))
    b = pte.tensor(SHAPE, "int8", data=B.tobytes())
    middle, last = ([pte.tensor(SHAPE, "int8") for _ in range(2)] for _ in range(2))
    flat, real = pte.tensor((60,), "int8"), pte.tensor((60,), "float32")
    options = pte.number(False), pte.number([0, 2, 3, 1])
    pte.call("dim_order_ops::_to_dim_order_copy.out", planar, *options, interleaved)
    pte.convert("cortex_m::quantize_per_tensor", interleaved, a, 0.5, 0)
    pte.delegate(blob(raw), [a, b, *middle])
    pte.delegate(blob(raw), [*middle, *last])
    pte.call("aten::view_copy.out", last[0], pte.number([60]), flat)
    pte.convert(DEQUANTIZE, flat, real, 0.25, 3)
    (output,) = run(pte.write([planar], [real]), [A.transpose(0, 3, 1, 2) * np.float32(0.5)])
    assert output.tolist() == ((infer(vela(), plain)[0].ravel() - 3.0) * 0.25).tolist()


def test_executorch_rounds_halves_to_even_and_keeps_to_its_own_range(raw, run):
    pte = Pte()
    values = [pte.tensor(SHAPE, "int8") for _ in range(4)]
    real, quantised = pte.tensor((7,), "float32"), pte.tensor((7,), "int8")
    pte.delegate(blob(raw), values)
    pte.convert(QUANTIZE, real, quantised, 0.5, 1, lowest=-127, highest=100)
    inputs = [A, B, np.float32([0.25, 0.75, 1.25, -0.25, 1e30, -np.inf, np.nan])]
    (output,) = run(pte.write([*values[:2], real], [quantised]), inputs)
    assert output.tolist() == [1, 3, 3, 1, 100, -127, 1]


@pytest.mark.parametrize("case", ["pte_arm_add_u55-128", "pte_arm_minimal_u85-256"])
def test_arms_example_programs_add_their_inputs(corpus, case):
    """The inputs have steps of 1/255 up to 1, and the sum has steps of 2/255."""
    simulator = npusim.Simulator(corpus / "compiled" / case / "model.pte")
    for x, y in np.random.default_rng(2).integers(0, 256, (60, 2)).tolist():
        (total,) = simulator.infer([np.float32([x / 255]), np.float32([y / 255])])
        nearest = {(x + y) // 2, (x + y + 1) // 2}  # an odd sum is a tie
        assert total.item() in [np.float32(steps) * np.float32(2 / 255) for steps in nearest]


@pytest.mark.parametrize(
    ("case", "options"),
    [("mlzoo_rnnoise", SEPARATE), ("mlzoo_rnnoise", RAW), ("tflm_mnist_lstm", RAW)],
)
def test_real_models_give_their_expected_bytes(corpus, vela, case, options):
    folder = corpus / "source" / case
    inputs = [np.fromfile(path, np.int8) for path in sorted(folder.glob("input*.bin"))]
    expected = [path.read_bytes() for path in sorted(folder.glob("expected*.bin"))]
    assert as_bytes(infer(vela(options, folder / "model.tflite"), inputs)) == expected


def test_a_pte_needs_its_planned_buffers_and_its_scratch_as_two_pools(raw, cli, tmp_path):
    pte = Pte()
    given, cloned, *others = (pte.plan(SHAPE, "int8") for _ in range(5))
    pte.call("aten::clone.out", given, pte.number(None), cloned)
    pte.delegate(blob(raw), [cloned, *others])
    (tmp_path / "model.pte").write_bytes(pte.write([given, others[0]], others[1:]))
    scratch_bytes = int(raw["scratch_shape"][0])
    for command in "run", "check":
        result = cli(command, tmp_path / "model.pte", "--json", "-").json
        [arena] = (use for use in result["memory"] if use["area"] == "arena")
        assert arena["pools"] == {"planned": 5 * 64, "scratch": scratch_bytes}
        assert arena["needed_bytes"] > arena["used_bytes"] == 5 * 64 + scratch_bytes
        method_bytes = arena["needed_bytes"] - scratch_bytes
        lines = {line for finding in result["findings"] for line in finding["commands"]}
        assert lines == {
            "-DEXECUTORCH_SELECT_OPS_LIST=aten::clone.out",
            f"-DET_ARM_BAREMETAL_METHOD_ALLOCATOR_POOL_SIZE={method_bytes}",
            f"-DET_ARM_BAREMETAL_SCRATCH_TEMP_ALLOCATOR_POOL_SIZE={scratch_bytes}",
        }


def test_a_delegate_that_executorch_refuses_fails(raw, failures, tmp_path):
    unknown = b"extra".ljust(32, b"\0")
    for data in blob(raw)[:32] + unknown + blob(raw)[32:], blob(raw) + bytes(16):
        pte = Pte()
        values = [pte.tensor(SHAPE, "int8") for _ in range(4)]
        pte.delegate(data, values)
        (tmp_path / "model.pte").write_bytes(pte.write(values[:2], values[2:]))
        assert list(failures(tmp_path / "model.pte")) == ["payload"]
