from dataclasses import replace
from statistics import median

import pytest

from firmware_model.runtime.model import ETHOS_U
from firmware_model.tflm.flatbuffer import read_tflite
from firmware_model.tflm.support import RESOLVER_METHODS
from npusim.host.cost import operator_cost
from npusim.host.instructions import Kernels, count
from tests.firmware_model.tflm.graphs import constant, options, single, tensor
from tests.firmware_model.tflm.operators import Cases
from tests.support.bare_metal import need
from tools.host_costs import samples
from tools.host_costs.cases import Shapes
from tools.host_costs.counting import Runner
from tools.host_costs.fitting import fit

INT8, MAP = Cases("int8", 0), (1, 32, 32, 16)


def work_in(model):
    (work,) = samples.works_of(model.subgraphs[0])
    return work


def transposed(order):
    return INT8.moved("TRANSPOSE", tuple(MAP[axis] for axis in order), order, source=MAP)


def converted(name, source, output):
    return single(name, [tensor(MAP, *source)], [tensor(MAP, *output)])


def convolved(name, weights, axis, table, **fields):
    table = options(table, strideH=1, strideW=1, **fields)
    return INT8.weighted(name, MAP, weights, axis, MAP, table)


# What Arm's 26.03 runner executes for each, as the test with --runners confirms.
COUNTED = {
    "quantise": (converted("QUANTIZE", ["float32"], ["int8", 0.03]), 229_632),
    "dequantise": (converted("DEQUANTIZE", ["int8", 0.03], ["float32"]), 131_320),
    "flip the sign": (converted("QUANTIZE", ["uint8", 0.03, 128], ["int8", 0.03]), 4_295),
    "requantise": (converted("QUANTIZE", ["int8", 0.03], ["int8", 0.05]), 752_490),
    "to NCHW": (transposed([0, 3, 1, 2]), 76_986),
    "swap the last axes": (transposed([0, 1, 3, 2]), 25_335),
    "swap rows and columns": (transposed([0, 2, 1, 3]), 36_123),
    "pad": (
        INT8.moved("PAD", (1, 34, 34, 16), [[0, 0], [1, 1], [1, 1], [0, 0]], source=MAP),
        4_621,
    ),
    "resize": (
        INT8.moved(
            "RESIZE_BILINEAR", MAP, [32, 32], table=options("ResizeBilinear"), source=(1, 8, 8, 16)
        ),
        1_280_253,
    ),
    "convolve": (convolved("CONV_2D", (16, 3, 3, 16), 0, "Conv2D"), 890_318),
    "convolve each channel": (
        convolved("DEPTHWISE_CONV_2D", (1, 3, 3, 16), 3, "DepthwiseConv2D", depthMultiplier=1),
        506_659,
    ),
}


@pytest.mark.parametrize("name", COUNTED)
def test_a_count_is_near_that_of_arms_firmware(name):
    model, executed = COUNTED[name]
    instructions, _, is_counted = count(work_in(model), Kernels.HELIUM)
    # The fit misses how the compiler copies runs of exactly one vector.
    tolerance = 0.35 if name == "swap rows and columns" else 0.15
    assert is_counted and instructions == pytest.approx(executed, rel=tolerance)


def test_arms_firmware_executes_those_counts_and_agrees_on_new_shapes(runners):
    need("qemu-system-arm")
    runner = Runner(runners["300-26.03.0-tflm-ethos-U65-Default-noTA"])
    known = [Shapes("int8", 0).with_values(model) for model, _ in COUNTED.values()]
    names = "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED ADD MEAN SOFTMAX CONCATENATION MAX_POOL_2D"
    kernels = [(name, dtype) for name in names.split() for dtype in ("int8", "float32")]
    new = [case for each in kernels for case in samples.random_cases(*each, seed=1, most=4)]
    counts = runner.count(known + new)
    assert counts[: len(known)] == pytest.approx([each for _, each in COUNTED.values()], rel=0.02)
    pairs = zip(new, counts[len(known) :], strict=True)
    errors = [count(work_in(case), Kernels.HELIUM)[0] / each - 1 for case, each in pairs]
    assert median(map(abs, errors)) < 0.05


def test_every_builtin_kernel_is_counted():
    counted = {"VAR_HANDLE", "ASSIGN_VARIABLE"}  # with READ_VARIABLE
    for name in Shapes("int8", 0).recipes():
        types = "int8", "float32", "bool", "int32"
        cases = next(filter(None, (samples.random_cases(name, each, most=1) for each in types)))
        works = samples.works_of(cases[0].subgraphs[0])
        assert all(count(work, Kernels.PORTABLE).is_counted for work in works), name
        counted.add(name)
    others = {name for name in RESOLVER_METHODS.keys() - counted if not name.startswith("Signal")}
    assert others == {ETHOS_U, "TFLM_DECODE"}


def test_only_an_operator_that_has_no_kernel_is_rough_in_the_corpus(corpus):
    rough = set()
    for path in corpus.rglob("*.tflite"):
        for graph in read_tflite(path.read_bytes()).subgraphs:
            on_host = tuple(each for each in graph.operators if each.name != ETHOS_U)
            for work in samples.works_of(replace(graph, operators=on_host)):
                both = work, replace(work, is_portable=True)
                if any(operator_cost(each, "cortex-m55").rough for each in both):
                    rough.add((work.kind, work.dtype))
    assert rough == {("FLOOR_DIV", "int32")}


@pytest.mark.parametrize("name", ["to NCHW", "pad", "convolve"])
def test_firmware_without_the_library_runs_the_slower_portable_kernel(name):
    work = work_in(COUNTED[name][0])
    portable = count(replace(work, is_portable=True), Kernels.HELIUM)
    assert portable == (count(work, Kernels.PORTABLE).instructions, Kernels.PORTABLE, True)
    assert portable.instructions > 5 * count(work, Kernels.HELIUM).instructions


def test_an_operator_whose_routine_cannot_be_told_is_rough():
    given = tensor(MAP, "int8", 0.1)
    for order in (tensor((4,), "int32"), constant([9, 9, 9, 9])):
        work = work_in(single("TRANSPOSE", [given, order], [given]))
        assert operator_cost(work, "cortex-m55").rough


def test_the_fit_finds_the_loops_of_a_kernel_and_no_others():
    works = [work_in(case) for case in samples.random_cases("RELU", "int8")]
    counts = [200 + 7 * work.elements + 30 * work.elements // work.channels for work in works]
    made = [samples.Sample(Kernels.PORTABLE, "", *pair) for pair in zip(works, counts, strict=True)]
    assert fit(made) == {"call": 200, "element": 7, "pixel": 30}
