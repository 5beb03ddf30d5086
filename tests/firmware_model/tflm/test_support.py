"""Which host operators fail the check, held against TFLite Micro itself."""

from dataclasses import replace

import numpy as np
import pytest

from firmware_model.runtime.model import ETHOS_U, Model
from firmware_model.tflm.flatbuffer import read_tflite
from firmware_model.tflm.kernels.fixed_point import NORMALISATION
from firmware_model.tflm.support import RESOLVER_METHODS, core_findings, host_findings
from firmware_model.tflm.support.signatures import SIGNATURES
from firmware_model.tflm.writer import write_tflite
from npusim.findings import Kind, Severity
from npusim.simulator.target import Target
from npusim.studies.check import check_target
from tests.firmware_model.tflm.graphs import (
    branch,
    constant,
    delay_line,
    options,
    side_by_side,
    single,
    tensor,
)
from tests.firmware_model.tflm.operators import Cases
from tests.firmware_model.tflm.random_layers import BUILDERS, RandomLayer
from tests.support.builds import saved
from tests.support.hal import host_interpreter, infer
from tests.support.reference import run_tflm, try_litert, try_tflm
from tests.support.versions import needs_mended_litert


def agree(first, second):
    """Whether two runtimes gave outputs, and these differ by no more than rounding."""
    return None not in (first, second) and all(
        a.dtype == b.dtype
        and np.allclose(
            a.ravel(), b.ravel(), 1e-3, 2 * (a.dtype.kind == "i") + 1e-3, equal_nan=True
        )
        for a, b in zip(first, second, strict=True)
    )


def test_check_passes_exactly_the_models_that_tflite_micro_runs(tmp_path):
    """A model also fails if TFLite Micro reports no error and LiteRT shows its values wrong."""
    verdicts, wrong = [], []
    for name in BUILDERS:
        for seed in range(2):
            model, inputs = RandomLayer(name, seed, most_dimensions=5).model_and_inputs()
            path = saved(tmp_path, model)
            findings = check_target(
                Target.of(path).with_settings({"platform.npu": "none"})
            ).findings
            passed = all(each.passed for each in findings if each.kind is not Kind.CMSIS_NN)
            outputs = try_tflm(path.read_bytes(), inputs)
            works = outputs is not None and (
                passed or agree(outputs, try_litert(path.read_bytes(), inputs))
            )
            verdicts.append(passed)
            wrong += [(name, seed)] * (passed != works)
    assert wrong == []
    assert 0.3 < np.mean(verdicts) < 0.7


def test_every_operator_of_the_resolver_has_its_types():
    any_type = {ETHOS_U, "IF", "WHILE", "VAR_HANDLE", "TFLM_DECODE"}
    assert set(SIGNATURES) == set(RESOLVER_METHODS) - any_type


def case(dtype, name):
    return Cases(dtype, 0).models()[name]()


def changed(model, index, **fields):
    (graph,) = model.subgraphs
    tensors = list(graph.tensors)
    tensors[index] = replace(tensors[index], **fields)
    return Model((replace(graph, tensors=tuple(tensors)),))


def rescaled(model, index, scale, zero_point):
    return changed(model, index, quantization=tensor((), "int8", scale, zero_point).quantization)


def svdf_with_zero_point(zero_point):
    model = case("int8", "SVDF")
    return rescaled(model, 4, model.subgraphs[0].tensors[4].quantization.scale, zero_point)


def ranked(name, rank, *constants, operands=1, table=None):
    given = tensor((2,) * rank, "int8", 0.5)
    return single(name, [given] * operands + list(map(constant, constants)), [given], table)


STEPS, WHOLE = tensor((1, 4, 4, 1), "int8", 0.5, 9), tensor((16,), "int32")
PADDED_BATCHES = single(
    "SPACE_TO_BATCH_ND",
    [STEPS, constant([2, 2]), constant([[1, 1]] * 2)],
    [replace(STEPS, shape=(4, 3, 3, 1))],
)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (case("int16", "GREATER"), "no kernel for int16 GREATER"),
        (case("int16", "DEPTHWISE_CONV_2D narrow bias"), "input 2 is int32"),
        pytest.param(
            case("int16", "TRANSPOSE_CONV narrow bias"),
            "input 3 is int32",
            marks=needs_mended_litert,
        ),
        pytest.param(PADDED_BATCHES, "zero point is not 0", marks=needs_mended_litert),
        (single("ADD", [WHOLE] * 2, [WHOLE], options("Add", fusedActivationFunction=1)), "ignores"),
        (
            single("DEQUANTIZE", [constant([3, 3], "int8", [1, 2])], [tensor((2,), "float32")]),
            "uses the first",
        ),
    ],
)
def test_a_kernel_that_gives_wrong_values_without_an_error_fails(model, words):
    inputs = Cases("int16", 0).inputs(model)
    outputs = try_tflm(write_tflite(model), inputs)
    assert outputs is not None
    assert not agree(outputs, infer(host_interpreter(model), inputs))
    (finding,) = host_findings(model)
    assert (finding.kind, finding.severity) == (Kind.OPERATORS, Severity.FAIL)
    assert words in finding.detail


@pytest.mark.parametrize("name", ["RESHAPE", "PAD", "EXP", "ADD_N"])
def test_a_shape_that_does_not_follow_from_the_inputs_fails(name):
    model = changed(case("float32", name), 0, shape=(2, 8, 8, 16))
    assert try_tflm(write_tflite(model), Cases("float32", 0).inputs(model)) is None
    assert [each.passed for each in host_findings(model)] == [False]


def test_an_lstm_with_another_activation_fails():
    model = case("float32", "LSTM")
    model.subgraphs[0].operators[0].options.fusedActivationFunction = 1
    trial = write_tflite(model), Cases("float32", 0).inputs(model)
    ours, theirs = try_tflm(*trial), try_litert(*trial)
    assert theirs and not agree(ours, theirs)
    assert [each.passed for each in host_findings(model)] == [False]


def test_an_ignored_output_scale_gives_a_note_and_tflite_micros_bytes():
    names = ("TANH", "L2_NORMALIZATION", "RELU6")
    model = side_by_side([rescaled(case("int8", name), 1, 0.02, 3) for name in names])
    assert [each.severity for each in host_findings(model)] == [Severity.NOTE] * 3
    inputs = Cases("int8", 0).inputs(model)
    expected = run_tflm(write_tflite(model), inputs)
    assert np.array_equal(infer(host_interpreter(model), inputs), expected)


def test_an_int16_depthwise_convolution_needs_no_bias():
    (graph,) = case("int16", "DEPTHWISE_CONV_2D").subgraphs
    (operator,) = graph.operators
    model = single(operator.name, graph.tensors[:2], graph.tensors[3:], operator.options)
    inputs = Cases("int16", 0).inputs(model)
    expected = run_tflm(write_tflite(model), inputs)
    assert np.array_equal(infer(host_interpreter(model), inputs), expected)


@pytest.mark.parametrize("fields", [{"shape": ()}, {"dtype": np.dtype("int32")}])
def test_a_detector_with_a_misdeclared_output_fails(fields):
    model = case("float32", "detection")
    assert host_findings(read_tflite(write_tflite(model))) == []
    (finding,) = host_findings(read_tflite(write_tflite(changed(model, 3, **fields))))
    assert not finding.passed and "full size" in finding.detail


def test_each_cause_is_given_once_and_names_its_first_layer():
    layers = [changed(case(dtype, "SQRT"), 1, name=name) for dtype, name in (
        ("float32", "fine"), ("int8", "first"), ("int8", "second"), ("int16", "wide"),
    )]  # fmt: skip
    assert [each.detail for each in host_findings(side_by_side(layers))] == [
        "TFLite Micro has no kernel for int8 SQRT (layer 'first' and 1 more)",
        "TFLite Micro has no kernel for int16 SQRT (layer 'wide')",
    ]


def test_an_operator_in_another_subgraph_is_checked():
    main, then, _ = branch().subgraphs
    (finding,) = host_findings(Model((main, then, case("int8", "EXP").subgraphs[0])))
    assert "int8 EXP" in finding.detail


@pytest.mark.parametrize("model", [single(NORMALISATION, [STEPS], [STEPS]), delay_line()])
def test_what_the_firmware_must_supply_gives_a_note(model):
    (finding,) = host_findings(model)
    assert (finding.kind, finding.severity) == (Kind.OPERATORS, Severity.NOTE)


def test_missing_operands_and_options_raise_nothing():
    scalar = tensor((), "int8", 0.5)
    for name in sorted(SIGNATURES.keys() - {"CALL_ONCE"}):
        assert not any(each.passed for each in host_findings(single(name, [], [])))
        for count in range(1, 6):
            assert len(host_findings(single(name, [scalar] * count, [scalar]))) <= 1


@pytest.mark.parametrize(
    ("model", "severity", "words"),
    [
        (case("int16", "FULLY_CONNECTED per channel"), Severity.FAIL, "per-channel"),
        (case("int16", "FULLY_CONNECTED narrow bias"), Severity.FAIL, "int32 bias"),
        (case("int8", "TRANSPOSE_CONV"), Severity.FAIL, "fused activation"),
        (svdf_with_zero_point(5), Severity.FAIL, "zero point"),
        (case("int16", "CONV_2D grouped"), Severity.FAIL, "in groups"),
        (rescaled(case("int16", "ADD"), 0, 1e-4, 5), Severity.FAIL, "zero point"),
        (ranked("MAXIMUM", 5, operands=2), Severity.FAIL, "4 dimensions"),
        (ranked("BATCH_MATMUL", 5, operands=2), Severity.FAIL, "4 dimensions"),
        (ranked("TRANSPOSE", 5, [4, 3, 2, 1, 0]), Severity.FAIL, "4 dimensions"),
        (ranked("PAD", 5, [[0, 0]] * 5), Severity.FAIL, "5 dimensions"),
        (case("int8", "LSTM"), Severity.UNCHECKED, "zero state"),
        (case("int16", "CONV_2D without bias"), Severity.UNCHECKED, "one step"),
    ],
)
def test_a_difference_of_cmsis_nn_is_found(model, severity, words):
    (finding,) = host_findings(model)
    assert (finding.kind, finding.severity) == (Kind.CMSIS_NN, severity)
    assert "CMSIS-NN" in finding.detail and words in finding.detail and finding.fix


def one_row(padding, columns, width, stride, channels=4, name="CONV_2D"):
    outputs = -(-(columns if padding == "SAME" else columns - width + 1) // stride)
    steps = {"strideW": stride, "strideH": 1, "dilationWFactor": 1, "dilationHFactor": 1}
    steps["padding"] = int(padding == "VALID")
    if name == "CONV_2D":
        shape, table = (4, 1, width, channels), options("Conv2D", **steps)
    else:
        shape, table = (1, 1, width, 4), options("DepthwiseConv2D", **steps)
        table.depthMultiplier = 4 // channels
    source, output = (tensor((1, 1, *x), "int8", 0.5) for x in ((columns, channels), (outputs, 4)))
    weights, bias = constant(np.ones(shape), "int8", 0.5), constant(np.zeros(4), "int32", 0.25)
    return single(name, [source, weights, bias], [output], table)


@pytest.mark.parametrize(
    ("layer", "is_wrong"),
    [
        # These verdicts are from CMSIS-NN's one-row routine, run beside its general one.
        *((("VALID", *each), True) for each in [(16, 3, 2), (16, 5, 4), (17, 3, 4)]),
        *((("VALID", *each), False) for each in [(16, 7, 1), (17, 3, 2), (17, 5, 4)]),
        *((("SAME", *each), True) for each in [(16, 3, 4), (16, 5, 2), (16, 7, 2), (17, 5, 2)]),
        *((("SAME", *each), False) for each in [(16, 7, 1), (16, 3, 2), (16, 5, 4), (17, 7, 2)]),
        # These follow from the conditions under which its wrappers call that routine.
        (("VALID", 16, 3, 2, 3), False),
        (("VALID", 16, 1, 2), False),
        (("VALID", 16, 3, 4, 1, "DEPTHWISE_CONV_2D"), True),
        (("VALID", 16, 3, 4, 4, "DEPTHWISE_CONV_2D"), False),
    ],
)
def test_a_convolution_of_one_row_fails_where_helium_gets_it_wrong(layer, is_wrong):
    model = one_row(*layer)
    assert [each.severity for each in core_findings(model, True)] == [Severity.FAIL] * is_wrong
    assert core_findings(model, False) == host_findings(model) == []


def test_check_fails_such_a_convolution_only_on_a_core_with_helium(cli, tmp_path):
    check = "check", saved(tmp_path, one_row("VALID", 16, 3, 2)), "--npu", "none", "--set"
    assert [cli(*check, f"platform.cpu=cortex-m{n}").status for n in (55, 7)] == [1, 0]


def test_the_harmless_variants_of_those_give_no_finding():
    models = [
        rescaled(case("int8", "TRANSPOSE_CONV"), 4, 0.1, -128),
        svdf_with_zero_point(0),
        *(case("int8", name) for name in ("SVDF wide state", "CONV_2D grouped")),
        *(case("int16", name) for name in ("FULLY_CONNECTED", "CONV_2D")),
        case("float32", "LSTM"),
    ]
    assert host_findings(side_by_side(models)) == []


def test_no_model_that_arms_firmware_ran_fails(corpus):
    rows = (corpus / "arena.csv").read_text().splitlines()[1:]
    paths = [corpus / row.split(",")[0] / "model.tflite" for row in rows]
    findings = [each for path in paths for each in host_findings(read_tflite(path.read_bytes()))]
    assert paths and all(each.passed for each in findings)
