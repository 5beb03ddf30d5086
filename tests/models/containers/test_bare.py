import contextlib
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
from firmware_model.runtime.model import Model
from firmware_model.tflm.flatbuffer import read_tflite
from npusim import Simulator
from npusim.config.limits import Limits
from npusim.errors import BadInput, Unsupported
from npusim.models.containers import Selection, read_container
from npusim.simulator.cache import Cache
from npusim.simulator.loader import build, settle
from npusim.simulator.target import Target
from tests.firmware_model.tflm.graphs import options, single, tensor
from tests.models.containers.conftest import network
from tests.support import bare
from tests.support.builds import saved
from tests.support.damage import damaged
from tests.support.reference import run_tflm
from tests.support.scenarios import conv, write_scenario
from tests.support.scenarios import network as described

LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
MUL = {"MUL": "const TfLiteMulParams opdata = { kTfLiteActNone };\n"}


@pytest.fixture(scope="module")
def models(vela, tmp_path_factory):
    """Each source, and Vela's build of it."""
    folder = tmp_path_factory.mktemp("sources")
    target = write_scenario(folder / "m.toml", {"network": described(conv("only", 4, stride=2))})
    one = saved(folder, Simulator(target, npu="none").workloads[0].binary)
    builds = {
        "two ends": (network(False), vela()),
        "with host": (network(False), vela("--ignore-ops MUL")),
        "regions": (one.read_bytes(), vela("--separate-io-regions --cop-format COP2", one)),
    }
    return {
        name: (source, read_tflite(path.read_bytes())) for name, (source, path) in builds.items()
    }


@pytest.fixture(scope="module")
def sets(models):
    """Each format's files, and the source whose outputs they must give."""
    (source, whole), (_, parted), (one, regions) = models.values()
    return {
        "ruhmi": (source, bare.ruhmi_part(whole) | bare.ruhmi_whole(whole, "sub_0000_invoke(c)")),
        "ambiq": (source, bare.ambiq(whole)),
        "eon": (source, bare.eon(parted, MUL)),
        "tvm": (one, bare.tvm(regions)),
    }


@pytest.fixture
def written(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        return tmp_path / next(iter(files))

    return write


def assert_computes(simulator, source):
    rng = np.random.default_rng(1)
    inputs = [rng.integers(-128, 128, t.shape, np.int8) for t in read_tflite(source).inputs]
    outputs = simulator.infer(inputs)
    assert [each.tobytes() for each in outputs] == [
        each.tobytes() for each in run_tflm(source, inputs)
    ]


@pytest.mark.parametrize("kind", ["ruhmi", "ambiq", "eon", "tvm"])
def test_each_format_is_inspected_checked_and_run_by_a_worker_with_no_files(sets, written, kind):
    source, files = sets[kind]
    path = written(files)
    assert npusim.inspect(path).to_json()["kind"] == kind and npusim.check(path).passed
    sent = pickle.dumps(settle(Target.of(path), Cache()))
    for name in files:
        path.with_name(name).unlink()
    assert_computes(Simulator(build(pickle.loads(sent), Cache())), source)


def test_any_file_of_a_set_stands_for_it_and_none_is_written_over(cli, sets, written):
    for kind in "ruhmi", "ambiq":
        path = written(sets[kind][1])
        for name in sets[kind][1]:
            assert npusim.inspect(path.with_name(name)).to_json()["kind"] == kind
    assert "overwrite an input" in cli("run", path, "--json", path.with_name("net_meta.h")).err


@pytest.mark.parametrize(("text", "cause"), [(LFS, "git lfs pull"), (None, "not beside it")])
def test_a_stream_without_its_weights_is_timed_but_never_computed(
    cli, failures, models, written, text, cause
):
    files = bare.ruhmi_part(models["two ends"][1])
    latency_ms = Simulator(path := written(files)).estimate().latency_ms
    weights = path.with_name("sub_0000_model_data.c")
    weights.write_text(text) if text else weights.unlink()
    refused = cli("run", path)
    assert refused.status == 2 and cause in refused.err and weights.name in refused.err
    assert cli("run", path, "--timing-only", "--json", "-").json["latency_ms"] == latency_ms
    assert cause in failures(path)["weights"]["detail"]


def test_ruhmis_cpu_code_is_refused_by_name_and_one_part_is_labelled(models, written):
    model = models["with host"][1]
    calls = (
        "sub_0000_invoke(c)",
        "compute_sub_0001(x, buf_difference, buf_product)",
        "sub_0002_invoke(c)",
    )
    files = bare.ruhmi_part(model) | bare.ruhmi_part(model, "sub_0002", 1)
    path = written(bare.ruhmi_whole(model, *calls) | files)
    operators = [each["operator"] for each in npusim.inspect(path).to_json()["operators"]]
    assert [each for each in operators if each != "COPY"] == [
        "ethos-u",
        "compute_sub_0001",
        "ethos-u",
    ]
    with pytest.raises(Unsupported, match=r"compute_sub_0001.*sub_0000_command_stream\.c"):
        Simulator(path).estimate()
    notes = Simulator(path.with_name("sub_0002_command_stream.c")).run().notes
    assert any("sub_0002 alone, of 3 parts" in each for each in notes)


def test_ruhmis_parts_for_the_npu_are_joined_by_their_tensors_names(
    models, vela, written, tmp_path
):
    source = read_tflite(models["two ends"][0]).subgraphs[0]
    halves = (
        replace(source, operators=source.operators[:1], outputs=(3,)),
        replace(source, operators=source.operators[1:], inputs=(3,), outputs=(5,)),
    )
    files = bare.ruhmi_whole(Model((source,)), "sub_0000_invoke(c)", "sub_0001_invoke(c)")
    for number, half in enumerate(halves):
        built = vela("", saved(tmp_path, Model((half,)), f"{number}.tflite"))
        files |= bare.ruhmi_part(read_tflite(built.read_bytes()), f"sub_000{number}")
    assert_computes(Simulator(written(files)), models["two ends"][0])


def test_weights_of_another_build_are_refused(sets, written):
    files = sets["ruhmi"][1] | {"sub_0000_model_data.c": bare.array("sub_0000_model_data", b"12")}
    with pytest.raises(BadInput, match="has 2 bytes, where"):
        Simulator(written(files))


def test_a_tensors_type_is_the_one_that_the_stream_uses(vela, written, tmp_path):
    wide = tensor((1, 4, 4, 2), "int16", 0.01)
    built = vela("", saved(tmp_path, single("ADD", [wide, wide], [wide], options("Add"))))
    payload_only = bare.ambiq(read_tflite(built.read_bytes()))
    simulator = Simulator(written(payload_only))
    found = {(each.dtype.name, each.shape) for each in simulator.inputs + simulator.outputs}
    assert found == {("int16", (32,))}


def test_of_several_tvm_functions_one_must_be_named_and_has_its_own_sizes(models, written):
    model = models["regions"][1]
    texts = (bare.tvm(model, f"main_{n}", [(3, 4096 << n)])["default_lib2.c"] for n in range(2))
    path = written({"lib.c": "".join(texts)})
    with pytest.raises(BadInput, match=r"main_0, main_1.*--method"):
        Simulator(path)
    assert [Simulator(path, method=f"main_{n}").inputs[0].shape for n in range(2)] == [
        (4096,),
        (8192,),
    ]


def test_the_arrays_of_tvms_first_release_have_no_prefix(sets, written):
    source, files = sets["tvm"]
    text = files["default_lib2.c"].replace("tvmgen_default_ethos_u_main_0_", "")
    assert_computes(Simulator(written({"lib.c": text})), source)


def test_of_eons_builds_for_two_npus_one_must_be_named(models, written):
    (source, whole), (_, parted), _ = models.values()
    [first], [second] = bare.eon(whole).values(), bare.eon(parted, MUL).values()
    path = written({"m.cpp": f"#if EI_CONFIG_A\n{first}\n#elif EI_CONFIG_B\n{second}\n#endif\n"})
    with pytest.raises(BadInput, match="EI_CONFIG_A, EI_CONFIG_B; name one with --method"):
        Simulator(path)
    for name, model in ("EI_CONFIG_A", whole), ("EI_CONFIG_B", parted):
        assert_computes(simulator := Simulator(path, method=name), source)
        assert len(simulator.workloads[0].programs) == len(model.npu_operators)
    with pytest.raises(BadInput, match="several models"):
        Simulator(written({"two.cpp": first + second}))


def test_eon_has_the_arena_that_it_declares_and_needs_no_resolver(sets, written):
    checked = npusim.check(written(sets["eon"][1]))
    assert [use["needed_bytes"] for use in checked.to_json()["memory"]][1] == 9000
    assert not any(each.commands for each in checked.findings)


@pytest.mark.parametrize(
    "declaration",
    [
        "const TfLiteConvParams opdata = { kTfLitePaddingSame, 2,2, kTfLiteActNone, 1,1 };",
        "const ALIGN(4) uint8_t opdata[24] = { 1,0,0,0, 2,0,0,0, 2,0,0,0, 0,0,0,0, 1,0,0,0, 1 };",
    ],
)
def test_eons_options_are_read_as_a_struct_or_as_its_bytes(models, written, declaration):
    source = models["regions"][0]
    graph = read_tflite(source).subgraphs[0]
    tensors = tuple(replace(t, arena_offset=4096 * n) for n, t in enumerate(graph.tensors))
    files = bare.eon(Model((replace(graph, tensors=tensors),)), {"CONV_2D": declaration})
    assert_computes(Simulator(written(files), npu="none"), source)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("OP_MUL", "OP_SVDF", "options of its SVDF"),
        ("};\nTensor", "};namespace g1 {};Tensor", "subgraphs"),
    ],
)
def test_what_eon_holds_and_is_not_modelled_is_refused_by_name(sets, written, old, new, message):
    with pytest.raises(Unsupported, match=message):
        Simulator(written({name: text.replace(old, new) for name, text in sets["eon"][1].items()}))


@pytest.mark.parametrize("kind", ["ruhmi", "ambiq", "eon", "tvm"])
def test_an_attribute_may_follow_an_arrays_name(sets, written, kind):
    source, files = sets[kind]
    placed = '] __attribute__((section(".ospi"))) = '
    moved = {name: text.replace("] = ", placed) for name, text in files.items()}
    assert moved != files
    assert_computes(Simulator(written(moved)), source)


def test_a_stream_in_an_unknown_layout_is_called_one(models, written):
    with pytest.raises(BadInput, match="'commands' is a bare command stream"):
        Simulator(written({"x.c": bare.array("commands", bare.parts(models["two ends"][1])[0])}))


@pytest.mark.parametrize("kind", ["ruhmi", "ambiq", "eon", "tvm"])
@settings(max_examples=100)
@given(st.data())
def test_damage_is_only_ever_bad_input_or_unsupported(sets, kind, data):
    files = {name: text.encode() for name, text in sets[kind][1].items()}
    victim = data.draw(st.sampled_from(list(files)))
    files[victim] = data.draw(damaged(files[victim]))
    with contextlib.suppress(BadInput, Unsupported):
        selection = Selection(files=tuple(files.items()))
        assert read_container(b"", "file", Limits(), selection).model.outputs
