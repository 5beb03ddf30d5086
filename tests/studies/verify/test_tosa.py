"""A stream against the TOSA reference model. A fault is planted by giving another source."""

import numpy as np
import pytest

import npusim
from npusim.findings import Kind
from tests.support import tosa_graphs
from tests.support.builds import vela
from tests.support.pte import Pte, blob
from tests.support.tosa import Graph

U55 = "ethos-u55-128"
SHAPE = [1, 4, 6, 16]


def written(folder, build):
    folder.mkdir(exist_ok=True)
    graph = Graph()
    return graph.write(build(graph), folder)


def chain(last_pad=(0, 1, 0, 1), size=16):
    def build(g):
        x = g.input(f"1x4x6x{size}xi8")
        for pad in ((1, 0, 1, 0), (0, 1, 1, 0), last_pad):
            window = "kernel = array<i64: 2, 2>, stride = array<i64: 1, 1>, "
            window += "pad = array<i64: {}, {}, {}, {}>, ".format(*pad)
            x = g.op("max_pool2d", [x], x.type, window + "nan_mode = #tosa.nan_mode<PROPAGATE>")
        return [x]

    return build


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tosa")
    one, other = written(folder / "one", chain()), written(folder / "other", chain((1, 0, 1, 0)))
    return one, other, *(vela(each, U55, "--output-format", "raw") for each in (one, other))


def program(path, *raws):
    """The delegates in series, after a conversion on the CPU."""
    pte = Pte()
    first, x = pte.tensor(SHAPE, "float32"), pte.tensor(SHAPE, "int8")
    pte.convert("quantized_decomposed::quantize_per_tensor", first, x, 0.5, 0)
    for raw in raws:
        pte.delegate(blob(np.load(raw)), [x, x := pte.tensor(SHAPE, "int8")])
    path.write_bytes(pte.write([first], [x]))
    return path


def test_the_delegate_of_a_graph_is_found_among_others_with_like_operands(files, tmp_path):
    one, _, raw, other_raw = files
    found = npusim.verify(one, program(tmp_path / "two.pte", other_raw, raw))
    assert found.passed
    assert (found.comparison.compared, found.first_difference) == (3, None)


def test_a_wrong_delegate_fails_at_the_first_layer_that_differs(files, cli, tmp_path):
    done = cli("verify", files[0], program(tmp_path / "wrong.pte", files[3]), "--json", "-")
    first = done.json["first_difference"]
    assert done.status == 1
    assert (first["kind"], first["operator"]) == ("miscompile", "MAX_POOL2D")
    assert first["candidates"] == [first["index"]] == [2]


def test_a_build_of_another_graph_is_refused(files, cli, tmp_path):
    done = cli("verify", written(tmp_path, chain(size=8)), files[2])
    assert done.status == 2
    assert "give the model that it was compiled from" in done.err


@pytest.mark.parametrize("kept", [12, 200])
def test_a_graph_that_is_cut_short_gets_a_short_error(files, kept, cli, tmp_path):
    (tmp_path / "cut.tosa").write_bytes(files[0].read_bytes()[:kept])
    done = cli("verify", tmp_path / "cut.tosa", files[2])
    assert (done.status, "damaged" in done.err) == (2, True)


def test_a_shift_that_the_stream_rounds_is_no_miscompile(tmp_path):
    found = npusim.verify(written(tmp_path, tosa_graphs.truncating_shift), npu=U55)
    assert found.passed
    assert found.first_difference.kind == "rounding"


def test_check_fails_a_graph_that_vela_gets_wrong(tmp_path):
    checked = npusim.check(written(tmp_path, tosa_graphs.wrapping_casts), npu=U55)
    [layers] = [each for each in checked.findings if each.kind is Kind.LAYERS]
    assert not layers.passed
    assert "CAST" in layers.detail


@pytest.mark.parametrize("case", ["gelu_mlp_u55", "two_heads_u55", "gelu_mlp_u85"])
def test_the_miscompiles_of_vela_5_1_are_found(corpus, case):
    pytest.importorskip("tosa_tools")
    folder = corpus / "executorch" / case
    assert npusim.verify(folder / "model.tosa", folder / "model.pte").passed == ("u85" in case)
