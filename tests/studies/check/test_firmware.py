"""A model held against the user's own firmware: its arena, its operators and its C array."""

import pytest

from npusim import BadInput, Simulator
from npusim.config.sizes import parse_size
from tests.firmware_model.tflm.graphs import constant, single, tensor
from tests.support.builds import saved
from tests.support.random_networks import build
from tests.support.scenarios import HOSTED


@pytest.fixture(scope="module")
def hosted(tmp_path_factory):
    """It needs ethos-u and CONV_2D."""
    folder = tmp_path_factory.mktemp("firmware")
    return saved(folder, Simulator(saved(folder, build(HOSTED))).workloads[0].binary, "c.tflite")


def test_the_arena_that_check_names_is_the_smallest_that_passes(cli, failures, hosted):
    result = cli("check", hosted, "--json", "-").json
    [arena] = (use for use in result["memory"] if use["area"] == "arena")
    needed = arena["needed_bytes"]
    assert sum(arena["parts"].values()) == arena["used_bytes"] > arena["tensor_bytes"]
    assert f"tensor_arena[{needed}]" in cli("check", hosted).out
    assert failures(hosted, "--arena", needed) == {}
    assert "1 too many" in failures(hosted, "--arena", needed - 1)["arena"]["detail"]


@pytest.mark.parametrize(
    "text",
    [
        "1126400",
        "1,126,400",
        "1100KiB",
        "1100 kb",
        "1100k",
        "0x113000",
        "(1100 * 1024)",
        "1126400U",
    ],
)
def test_a_size_is_read_as_people_write_it(text):
    assert parse_size(text, "--arena") == 1100 * 1024
    assert parse_size("1.5MiB", "--arena") == 3 << 19


@pytest.mark.parametrize("text", ["", "0", "-4", "big", "1.024", "1,5MiB", "3 Kbit", "9" * 5000])
def test_a_size_that_is_unclear_is_refused(text):
    with pytest.raises(BadInput, match=r"--arena .*1100KiB"):
        parse_size(text, "--arena")


@pytest.mark.parametrize(
    ("names", "missing"),
    [
        ("ethos-u,CONV_2D,PAD", None),
        ("AddEthosU; conv2d", None),
        ("ETHOSU Conv_2D MyOwn", None),
        ("ethos-u,SOFTMAX,DEPTHWISE_CONV_2D", "CONV_2D"),
        ("CONV_2D", "ethos-u"),
    ],
)
def test_a_list_of_operators(failures, tmp_path, hosted, names, missing):
    (tmp_path / "list.txt").write_text(f"# CONV_2D\r\n{names}\r\n", "utf-16")
    for given in (names, tmp_path / "list.txt"):
        details = [each["detail"] for each in failures(hosted, "--operators", given).values()]
        assert [f"not register {missing}." in each for each in details] == [True] * bool(missing)


@pytest.mark.parametrize(
    ("size", "calls", "problem"),
    [
        (2, "r.AddEthosU(); if (r.AddConv2D() != kTfLiteOk) return;", None),
        (2, "p->AddConv2D(Register_CONV_2D_INT8()); r.AddCustom(GetString_ETHOSU(), e);", None),
        (2, "r.AddEthosU(); // r.AddConv2D();\n /* r.AddConv2D(); */", "not register CONV_2D"),
        (2, "r.AddEthosU();\n#if 0\nr.AddConv2D();\n#endif\n", "not register CONV_2D"),
        (2, "r.AddEthosU(); r.AddPad(); r.AddConv2D();", "room for only 2"),
        ("kOps", "r.AddEthosU(); r.AddConv2D();", "room for only 1"),
        (2, "r.AddEthosU(); r.AddConv2D(tflite::Register_CONV_2D_INT16());", "int16 only"),
        (2, "r.AddEthosU(); r.AddConv2D(Register_CONV_2D_INT4());", "int4 weights only"),
        (2, "r.AddEthosU(); r.AddConv2D(Register_CONV_2D_INT8REF());", None),
        ("1U", "r.AddEthosU(); r.AddConv2D();", "room for only 1"),
        ("N", "#define N (1U)\nr.AddEthosU(); r.AddConv2D();", "room for only 1"),
        (2, 'r.AddEthosU(); puts("no AllOpsResolver");', "not register CONV_2D"),
    ],
)
def test_the_firmwares_source_file(failures, tmp_path, hosted, size, calls, problem):
    source = tmp_path / "main.cc"
    head = f"const int kOps = 1;\ntflite::MicroMutableOpResolver<{size}> r;\n"
    source.write_text(f"{head}void setup() {{\n{calls}\n}}\n")
    details = [each["detail"] for each in failures(hosted, "--operators", source).values()]
    assert [problem in each for each in details] == [True] * bool(problem)


@pytest.mark.parametrize(
    ("code", "is_sure"),
    [
        ("#ifndef H\n#define H\nvoid f() { r.AddEthosU(); r.AddConv2D(); }\n#endif", True),
        ("#ifdef CONV\nvoid f() { int x; r.AddEthosU(); r.AddConv2D(); }\n#endif", False),
        ("void f() { static tflite::AllOpsResolver r; }", True),
        ("void f() {\n#ifdef ALL\nAllOpsResolver r;\n#endif\n}", False),
        (
            "MicroMutableOpResolver<1> a; MicroMutableOpResolver<1> b;"
            "void f() { a.AddEthosU(); b.AddConv2D(); }",
            False,
        ),
    ],
)
def test_a_source_file_that_may_register_less_is_not_checked(cli, tmp_path, hosted, code, is_sure):
    (tmp_path / "main.cc").write_text(code)
    findings = cli("check", hosted, "--operators", tmp_path / "main.cc", "--json", "-").json
    found = [each["severity"] for each in findings["findings"] if each["kind"] == "operators"]
    assert found == (["pass"] if is_sure else ["pass", "unchecked"])


def test_the_firmwares_arena_must_fit_the_board(failures, hosted):
    board = "--platform", "corstone-300"
    assert failures(hosted, *board, "--arena", "1MiB") == {}
    assert "overflows" in failures(hosted, *board, "--arena", "64MiB")["arena"]["detail"]


@pytest.mark.parametrize(
    ("given", "words"),
    [("gone.cc", "gone.cc: No such file"), ("", "names none"), ("ethos-u,CONV_2E", "'CONV_2D'?")],
)
def test_operators_that_cannot_be_read_are_refused(cli, hosted, given, words):
    finished = cli("check", hosted, "--operators", given)
    assert finished.status == 2 and words in finished.err


def test_a_kernel_of_the_firmwares_own_is_taken_on_trust(cli, failures, tmp_path):
    values = tensor((2,), "float32")
    model = saved(tmp_path, single("MyOwn", [values, constant([1])], [values]))
    assert list(failures(model, "--npu", "none")) == ["operators"]
    finished = cli("check", model, "--npu", "none", "--operators", "MyOwn")
    assert finished.status == 0 and "not checked: operators" in finished.out


@pytest.mark.parametrize(
    ("declaration", "severity"),
    [
        ("const unsigned char model[]", "fail"),
        ("#include <stdalign.h>\nstatic const uint8_t MODEL[MODEL_BYTES]", "fail"),
        ("alignas(8) const uint8_t model[]", "fail"),
        ("#define ATTR __attribute__((aligned(4)))\nconst uint8_t model[] ATTR", "fail"),
        ("alignas(16) const uint8_t model[]", "pass"),
        ("#define N 32\n#define ATTR __ALIGNED(N)\nATTR const uint8_t model[]", "pass"),
        ('const uint8_t model[] __attribute__((section("m"), aligned(0x10)))', "pass"),
        ("#pragma data_alignment=16\nconst uint8_t model[]", "pass"),
        ("static const uint8_t model[] MODEL_TFLITE_ATTRIBUTE", "unchecked"),
        ("extern const uint8_t model[] __ALIGNED(16);\nconst uint8_t model[]", "pass"),
        (
            "#if GCC\n#define AT __ALIGNED(4)\n#else\n#define AT __ALIGNED(16)\n#endif\n"
            "const uint8_t model[] AT",
            "unchecked",
        ),
    ],
)
def test_a_c_array_must_ask_for_its_alignment(cli, tmp_path, hosted, declaration, severity):
    path = tmp_path / "model.cc"
    path.write_text(f"{declaration} = {{{','.join(map(str, hosted.read_bytes()))}}};")
    finished = cli("check", path, "--json", "-")
    last = [each for each in finished.json["findings"] if each["kind"] == "alignment"][-1]
    assert (last["severity"], finished.status) == (severity, severity == "fail")
    assert ("alignas(16)" in last["detail"]) == (severity != "pass")


def test_a_float_model_is_not_ready_for_an_npu(cli, failures, tmp_path):
    values = tensor((1, 4), "float32")
    model = saved(tmp_path, single("RELU", [values], [values]))
    detail = failures(model, "--platform", "himax-we2")["npu"]["detail"]
    assert "float32" in detail and "quantise" in detail
    assert failures(model, "--npu", "none") == {}
    ran = cli("run", model, "--platform", "himax-we2", "--json", "-")
    assert ran.status == 0 and "float32" in ran.json["notes"][0]
