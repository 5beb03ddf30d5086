from dataclasses import replace

import pytest

from firmware_model.runtime.model import Model, Operator, Subgraph
from npusim import Simulator
from npusim.models.vela_reasons import Refusal, reason_for
from tests.firmware_model.tflm.graphs import constant, options, side_by_side, single, tensor
from tests.support.builds import saved
from tests.support.scenarios import conv, network, write_scenario

NPUS = "ethos-u55-128", "ethos-u85-256"


def value(*shape):
    return tensor(shape, "int8", 0.05)


def named(model):
    graph = model.subgraphs[0]
    tensors = tuple(replace(each, name=f"t{n}") for n, each in enumerate(graph.tensors))
    return Model((replace(graph, tensors=tensors),))


def chain(*operators):
    """Each operator takes the result of the one before it, as often as its entry says."""
    steps = tuple(
        Operator(name, (n,) * operands, (n + 1,), table)
        for n, (name, operands, table) in enumerate(operators)
    )
    tensors = (value(1, 4, 4, 8),) * (len(steps) + 1)
    return Model((Subgraph(tensors, steps, (0,), (len(steps),)),))


def rows_and_source(model, folder, npu):
    model = named(model)
    layers = Simulator(saved(folder, model), npu=npu).estimate().layers
    rows = [(each.name, each.operator) for each in layers]
    rows += [(each["name"], each["operator"]) for layer in layers for each in layer.fused]
    graph = model.subgraphs[0]
    source = [(graph.tensors[each.outputs[0]].name, each.name) for each in graph.operators]
    return sorted(rows), sorted(source)


DOUBLE = "ADD", 2, options("Add")
SPLIT_UP = [
    single("RESHAPE", [value(1, 4, 6), constant([1, 24])], [value(1, 24)]),
    single("TRANSPOSE", [value(1, 3, 6, 5), constant([0, 2, 3, 1])], [value(1, 6, 5, 3)]),
    single(
        "BATCH_MATMUL",
        [value(1, 4, 6), value(1, 5, 6)],
        [value(1, 4, 5)],
        options("BatchMatMul", adjY=True),
    ),
    chain(DOUBLE, ("MUL", 2, options("Mul")), ("RELU", 1, None)),
]


@pytest.mark.parametrize("npu", NPUS)
def test_each_layer_of_the_source_is_named_once_however_vela_splits_or_merges_it(tmp_path, npu):
    rows, source = rows_and_source(side_by_side(SPLIT_UP), tmp_path, npu)
    assert rows == source


def test_layers_whose_streams_are_the_same_bytes_keep_their_own_rows(tmp_path):
    model = named(chain(*[("ZEROS_LIKE", 1, None), DOUBLE] * 3))
    simulator = Simulator(saved(tmp_path, model))
    streams = [program.stream for program in simulator.workloads[0].programs]
    assert len(set(streams)) < len(streams)
    layers = simulator.estimate().layers
    assert [each.name for each in layers] == [f"t{n}" for n in range(1, 7)]


def test_layers_without_names_are_numbered_on_the_host_as_on_the_npu(tmp_path):
    [graph] = chain(("ZEROS_LIKE", 1, None), DOUBLE, ("ZEROS_LIKE", 1, None)).subgraphs
    graph = replace(graph, tensors=tuple(replace(each, name="") for each in graph.tensors))
    layers = Simulator(saved(tmp_path, Model((graph,)))).estimate().layers
    assert [(each.name, each.host_reason, *each.fused) for each in layers] == [
        ("zeros_like 0", "Unsupported opType"),
        ("add 1", ""),
        ("zeros_like 2", "Unsupported opType"),
    ]


def test_an_arg_max_keeps_the_steps_for_which_vela_gives_no_source(tmp_path):
    tensors = value(1, 6, 6, 8), value(1, 6, 6, 8), constant(3), tensor((1, 6, 6), "int32")
    search = Operator("ARG_MAX", (1, 2), (3,), options("ArgMax", outputType=2))
    graph = Subgraph(tensors, (Operator("ADD", (0, 0), (1,), options("Add")), search), (0,), (3,))
    layers = Simulator(saved(tmp_path, Model((graph,))), npu=NPUS[0]).estimate().layers
    assert [each.operator for each in layers] == ["ADD", "ARG_MAX"]


def test_velas_older_core_gives_names_and_reasons_too(tmp_path):
    less = single("LESS", [value(4), value(4)], [tensor((4,), "bool")])
    path = saved(tmp_path, named(side_by_side([chain(DOUBLE), less])))
    layers = Simulator(path, vela_options=["--debug-force-legacy-core"]).estimate().layers
    reasons = {each.name: each.host_reason for each in layers}
    assert reasons.keys() == {"t1", "t4"} and not reasons["t1"]
    assert "must have quantization parameters" in reasons["t4"]


def test_velas_reason_is_in_run_advice_and_check_also_from_the_cache(cli, tmp_path):
    layers = conv("patches", kernel=7, stride=5, activation="relu"), conv("mix")
    target = write_scenario(tmp_path / "m.toml", {"network": network(*layers)})
    reason = "Unsupported kernel stride: 5, 5. Stride>3 is only supported IF"
    for command in "run", "check", "run":
        document = cli(command, target, "--json", "-").json
        [note] = [each["detail"] for each in document["findings"] if each["kind"] == "host"]
        assert note.startswith(f"Vela leaves CONV_2D 'patches' on the host: {reason}")
    assert [each["host_reason"].startswith(reason) for each in document["layers"]] == [True, False]


def test_layers_of_one_name_are_told_apart_by_their_type():
    refusals = [
        Refusal("SIN", "x", "one"),
        Refusal("COS", "x", "two"),
        Refusal("COS", "x", "three"),
    ]
    assert reason_for("SIN", "x", refusals) == "one"
    assert reason_for("COS", "x", refusals) == "two; or: three"
    assert not reason_for("SIN", "y", refusals)
