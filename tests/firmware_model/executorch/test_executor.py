"""Programs that the tests write, with values that can be worked out on paper."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
from npusim import BadInput, NpusimError, Simulator, Unsupported
from npusim.findings import Kind, Severity
from tests.support.damage import damaged
from tests.support.pte import Pte, bundle, tensor_file

X = np.float32([1, -2, 3, -4])


@pytest.fixture
def saved(tmp_path):
    def save(data, name="model.pte"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


def row(pte, **options):
    return pte.plan((4,), "float32", **options)


def add(pte, a, b, out):
    pte.call("aten::add.out", a, b, pte.number(1), out)


def store(pte, buffer, value):
    pte.primitive("aten::copy_", buffer, value, pte.number(False), buffer)


def unary(kernel):
    pte = Pte()
    x, y = row(pte), row(pte)
    pte.call(kernel, x, y)
    return pte, [x], [y]


def program(kernel="aten::neg.out"):
    pte, *ends = unary(kernel)
    return pte.write(*ends)


def accumulator(first=None, reads=True):
    pte = Pte()
    x, total, buffer = row(pte), row(pte), row(pte, first=first)
    add(pte, x, buffer if reads else x, total)
    store(pte, buffer, total)
    return pte.write([x], [total])


def branches():
    """Return -x if the flag is set, and otherwise |x|, as `torch.cond` is emitted."""
    pte = Pte()
    flag, x, negated, absolute, y = pte.plan((1,), "bool"), *(row(pte) for _ in range(4))
    pte.jump_if_false(flag, 4)
    pte.call("aten::neg.out", x, negated)
    pte.move(negated, y)
    pte.jump_if_false(pte.number(False), 7)
    pte.call("aten::abs.out", x, absolute)
    pte.move(absolute, y)
    pte.free(negated)
    return pte.write([flag, x], [y])


def mapped():
    """Negate each row in a loop, as `torch.map` is emitted."""
    pte = Pte()
    rows, results = pte.plan((3, 4), "float32"), pte.plan((3, 4), "float32")
    one, negated = row(pte), row(pte)
    index, count, zero, is_done = map(pte.number, (0, 0, 0, False))
    pte.primitive("aten::sym_size.int", rows, zero, count)
    pte.call("aten::select_copy.int_out", rows, zero, index, one)
    pte.call("aten::neg.out", one, negated)
    pte.primitive("executorch_prim::et_copy_index.tensor", results, negated, index)
    pte.primitive("executorch_prim::add.Scalar", index, pte.number(1), index)
    pte.primitive("executorch_prim::eq.Scalar", index, count, is_done)
    pte.jump_if_false(is_done, 1)
    return pte.write([rows], [results])


def with_external():
    pte = Pte()
    x, y = row(pte), row(pte)
    add(pte, x, pte.tensor((4,), "float32", key="bias"), y)
    return pte.write([x], [y])


def test_a_condition_takes_the_branch_that_its_value_chooses(saved):
    simulator = Simulator(saved(branches()))
    for flag, expected in (True, -X), (False, abs(X)), (True, -X):
        assert simulator.infer([[flag], X])[0].tolist() == expected.tolist()
    assert any("taken to hold" in note for note in simulator.estimate().notes)


def test_a_loop_runs_for_each_row_and_is_timed_without_values(saved):
    simulator, rows = Simulator(saved(mapped())), np.arange(12, dtype="f4").reshape(3, 4)
    for _ in range(2):
        result = simulator.run([rows])
        assert result.outputs[0].tolist() == (-rows).tolist()
    once = Simulator(saved(program(), "once.pte")).run().layers[0].cycles
    assert [each.cycles for each in result.layers if each.operator == "aten::neg"] == [3 * once]
    assert simulator.estimate().latency_ms == result.latency_ms
    assert all(layer.rough for layer in result.layers)


def test_a_loop_without_end_is_stopped(saved):
    pte, *ends = unary("aten::neg.out")
    pte.jump_if_false(pte.number(False), 0)
    with pytest.raises(BadInput, match="loop_iterations"):
        Simulator(saved(pte.write(*ends)), settings={"limits.loop_iterations": 50}).run()


def test_a_view_is_the_memory_of_its_tensor_with_or_without_an_instruction(saved):
    pte = Pte()
    x, y = row(pte), row(pte, offset=16)
    planned, named = pte.plan((2, 2), "float32", offset=16), pte.tensor((4, 1), "float32")
    pte.call("aten::neg.out", x, y)
    pte.primitive("executorch_prim::et_view.default", x, pte.number([4, 1]), named)
    result = Simulator(saved(pte.write([x], [planned, named]))).run([X])
    assert [each.tolist() for each in result.outputs] == [[[-1, 2], [-3, 4]], X[:, None].tolist()]
    assert result.passed


@pytest.mark.parametrize("first", [None, [10, 20, 30, 40]])
def test_a_buffer_lasts_between_inferences_until_a_reset(saved, first):
    simulator, start = Simulator(saved(accumulator(first))), np.float32(first or 0)
    for count in 1, 2, 3:
        assert simulator.infer([X])[0].tolist() == (start + count * X).tolist()
    simulator.reset()
    assert simulator.infer([X])[0].tolist() == (start + X).tolist()
    severities = [each.severity for each in simulator.findings if each.kind is Kind.STATE]
    assert severities == ([] if first else [Severity.UNCHECKED])


def test_a_buffer_that_is_never_read_gets_a_warning(saved):
    assert any("never read" in note for note in npusim.check(saved(accumulator(reads=False))).notes)


def test_a_method_is_chosen_by_name(cli, saved):
    other, *its_ends = unary("aten::abs.out")
    pte, *ends = unary("aten::neg.out")
    path = saved(pte.write(*ends, name="negate", others=[other.method("absolute", *its_ends)]))
    assert Simulator(path, method="negate").infer([X])[0].tolist() == (-X).tolist()
    assert Simulator(path, method="absolute").infer([X])[0].tolist() == abs(X).tolist()
    for command in "run", "inspect":
        finished = cli(command, path)
        assert finished.status == 2 and "'absolute', 'negate' with --method" in finished.err
        assert cli(command, path, "--method", "negate").status == 0
    only = saved(pte.write(*ends, [("input0_scale", 0.5)], name="negate"), "only.pte")
    assert Simulator(only).infer([X])[0].tolist() == (-X).tolist()


def test_tensors_come_from_the_ptd_beside_the_program_or_the_one_that_is_named(saved):
    path = saved(with_external())
    with pytest.raises(BadInput, match=r"'bias' is kept in a \.ptd"):
        Simulator(path)
    saved(tensor_file(bias=X), "model.ptd")
    assert Simulator(path).infer([X])[0].tolist() == (2 * X).tolist()
    other = saved(tensor_file(unused=X[:1], bias=-X), "other.ptd")
    assert not Simulator(path, tensors=other).infer([X])[0].any()
    for wrong, words in (
        (tensor_file(bias=X[:2]), "has 8 bytes"),
        (tensor_file(b=X), "has no 'bias'"),
    ):
        with pytest.raises(BadInput, match=words):
            Simulator(path, tensors=saved(wrong, "wrong.ptd"))


@pytest.mark.parametrize(
    ("error", "options", "status"),
    [(0.015, [], 0), (0.03, [], 1), (0.015, ["--atol", 0.01], 1), (1, ["--input", "zeros"], 0)],
)
def test_a_bundle_is_held_against_its_own_vectors(cli, saved, error, options, status):
    path = saved(bundle(program(), [X], [-X + np.float32(error)]), "model.bpte")
    assert cli("run", path, *options).status == status


@pytest.mark.parametrize(("atol", "status"), [(0.3, 0), (0.2, 1)])
def test_atol_bounds_each_value(cli, saved, tmp_path, atol, status):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", -X + np.float32([0, 0.25, 0, 0]))
    files = "--input", tmp_path / "x.npy", "--expected", tmp_path / "y.npy"
    assert cli("run", saved(program()), *files, "--atol", atol).status == status


def test_an_unknown_operator_is_refused_by_name_and_check_goes_on(saved):
    path = saved(program("custom::mine.out"))
    with pytest.raises(Unsupported, match=r"custom::mine\.out"):
        Simulator(path).run()
    checked = npusim.check(path, npu="none")
    assert checked.passed and any("does not model custom::mine" in n for n in checked.notes)
    assert not npusim.check(path, npu="none", operators="aten::neg").passed
    assert npusim.check(path, npu="none", operators="custom::mine").passed


def test_mixed_dim_orders_fail_as_they_do_in_executorch(saved):
    pte = Pte()
    x, y = (pte.tensor((1, 2, 3, 4), "float32", order) for order in (None, (0, 2, 3, 1)))
    add(pte, x, x, y)
    assert "dim orders" in Simulator(saved(pte.write([x], [y]))).run().failure().detail


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_a_conversion_gives_the_same_values_when_it_is_repeated(saved, dtype):
    pte = Pte()
    x, steps, y = (pte.plan((7,), each) for each in ("float32", dtype, "float32"))
    pte.convert("quantized_decomposed::quantize_per_tensor", x, steps, 0.5, 1, -127, 100)
    pte.convert("quantized_decomposed::dequantize_per_tensor", steps, y, 0.5, 1, -127, 100)
    simulator = Simulator(saved(pte.write([x], [y])))
    for _ in range(2):
        [output] = simulator.infer([np.float32([0.25, 0.75, 1.25, -0.25, 1e30, -np.inf, np.nan])])
        assert output.tolist() == [0, 1, 1, 0, 49.5, -64, 0]


@pytest.mark.parametrize("for_helium", [True, False])
@pytest.mark.parametrize("cpu", ["cortex-m55", "cortex-m33"])
def test_a_linear_layer_must_be_exported_for_the_kind_of_core(saved, cpu, for_helium):
    pte = Pte()
    x, y = pte.plan((1, 2), "int8"), pte.plan((1, 1), "int8")
    weights, sums = (
        pte.tensor((1, 2), "int8", data=b"\1\1"),
        pte.tensor((1,), "int32", data=bytes(4)),
    )
    bias_and_sum = (pte.number(None), sums)[:: 1 if for_helium else -1]
    numbers = map(pte.number, (0, 0, 0, [1 << 30], [1], 127, -128))
    pte.call("cortex_m::quantized_linear.out", x, weights, *bias_and_sum, *numbers, y)
    result = Simulator(saved(pte.write([x], [y])), settings={"platform.cpu": cpu}).run([[3, 4]])
    assert result.outputs[0].item() == 7
    assert result.passed == (for_helium == (cpu == "cortex-m55"))


@pytest.mark.parametrize(("columns", "passes"), [(8, True), (10, False)])
def test_helium_refuses_a_row_that_the_kernels_steps_do_not_fill(saved, columns, passes):
    pte = Pte()
    x, y = (pte.tensor((1, 4, 1, n), "int8", (0, 2, 3, 1)) for n in (columns, 2))
    weights = pte.tensor((4, 1, 4, 4), "int8", data=bytes(64))
    geometry = map(pte.number, (None, [1, 4], [0, 0], [1, 1], 0, 0))
    scaling = (pte.tensor((4,), "int32", data=bytes(16)) for _ in range(2))
    rest = pte.number(-128), pte.number(127), pte.tensor((256,), "uint8"), y
    pte.call("cortex_m::quantized_conv2d.out", x, weights, *geometry, *scaling, *rest)
    path = saved(pte.write([x], [y]))
    assert npusim.check(path).passed == passes
    assert npusim.check(path, settings={"platform.cpu": "cortex-m33"}).passed


@pytest.mark.parametrize(("divisors", "passes"), [(4, True), (3, False)])
def test_check_finds_arguments_that_a_kernel_refuses_whatever_the_values(saved, divisors, passes):
    pte = Pte()
    a, b, y = (pte.plan((n,), "int32") for n in (4, divisors, 4))
    pte.call("aten::remainder.Tensor_out", a, b, y)
    assert npusim.check(saved(pte.write([a, b], [y]))).passed == passes


def test_a_program_with_no_delegate_still_needs_a_temp_pool(saved):
    """Loading describes three tensors of one axis in 39 bytes."""
    lines = [line for each in npusim.check(saved(program())).findings for line in each.commands]
    assert "-DET_ARM_BAREMETAL_SCRATCH_TEMP_ALLOCATOR_POOL_SIZE=48" in lines


def test_a_kernel_that_executorch_lacks_fails_unless_it_is_the_users_own(saved):
    path = saved(program("aten::sort.values"))
    assert "no portable kernel for aten::sort.values" in npusim.check(path).failure().detail
    assert npusim.check(path, operators="aten::sort.values").passed
    assert npusim.check(saved(program("aten::nonzero.out"))).passed


def test_an_operator_in_bfloat16_is_refused_by_name_and_check_goes_on(saved):
    pte, *ends = unary("aten::neg.out")
    pte.values[0][1][0] = np.int8(15)
    path = saved(pte.write(*ends))
    with pytest.raises(Unsupported, match=r"aten::neg\.out in bfloat16"):
        Simulator(path).run()
    assert npusim.check(path).passed


@pytest.mark.parametrize(("shape", "passes"), [((1, 4), True), ((4,), False)])
def test_a_cache_is_not_updated_by_broadcasting(saved, shape, passes):
    pte = Pte()
    cache, index, x = (
        pte.plan((3, 4), "float32"),
        pte.plan((1,), "int64"),
        pte.plan(shape, "float32"),
    )
    pte.values.append({0: np.uint8(11), 1: {0: np.int32([index])}})
    pte.primitive("aten::index_put_", cache, len(pte.values) - 1, x, pte.number(False), cache)
    assert npusim.check(saved(pte.write([index, x], [cache]))).passed == passes


def test_a_bundle_whose_input_has_another_dim_order_fails_with_that_cause(saved):
    pte = Pte()
    x, y = (pte.tensor((1, 2, 3, 4), "float32", (0, 2, 3, 1)) for _ in range(2))
    pte.call("aten::neg.out", x, y)
    planar = np.zeros((1, 2, 3, 4), "f4")
    path = saved(bundle(pte.write([x], [y]), [planar], [planar]))
    assert "dim order" in npusim.check(path).failure().detail


def test_naming_the_operators_repeats_no_finding(saved):
    findings = npusim.check(saved(accumulator()), operators="aten::add,aten::copy_").findings
    assert len(findings) == len(set(findings))


def test_the_other_commands_take_a_program(saved, tmp_path):
    path = saved(bundle(program(), [X], [-X]), "model.bpte")
    assert npusim.check(path).passed
    assert npusim.sweep(path, vary={"platform.cpu_mhz": [100, 200]}, jobs=1).passed
    log = Simulator(path, settings={"log_format": "executorch"}).run().uart
    assert npusim.crosscheck(saved(log.encode(), "board.log"), path).passed
    np.save(tmp_path / "samples.npy", -np.eye(4, dtype="f4"))
    labels = saved(b"0 1 2 3", "labels.txt")
    scored = npusim.evaluate(path, tmp_path / "samples.npy", labels=labels, jobs=1)
    assert scored.to_json()["top1"] == 1


SAMPLES = {
    "branches": branches(),
    "loop": mapped(),
    "state": accumulator([1, 2, 3, 4]),
    "bundle": bundle(program(), [X], [-X]),
    "ptd": tensor_file(bias=X),
}


@pytest.mark.parametrize("kind", SAMPLES)
@settings(max_examples=60)
@given(st.data())
def test_a_damaged_file_runs_or_gets_a_short_error(tmp_path_factory, kind, data):
    folder, broken = tmp_path_factory.mktemp("damaged"), data.draw(damaged(SAMPLES[kind]))
    (folder / "model.pte").write_bytes(with_external() if kind == "ptd" else broken)
    (folder / "model.ptd").write_bytes(broken)
    with contextlib.suppress(NpusimError):
        result = Simulator(folder / "model.pte", settings={"limits.loop_iterations": 50}).run()
        assert result.to_json()["checks"]
