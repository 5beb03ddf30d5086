import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim import BadInput, NpusimError, Simulator
from npusim.config.parts import Memory
from npusim.config.platform import Platform
from npusim.config.scenario import Job, Scenario
from npusim.config.tables import parse_value, with_key
from npusim.simulator.target import Target

TINY = '[[jobs]]\nname = "a"\nnetwork = { input = [4], layers = [{ type = "relu" }] }\n'
KEYS = [
    *Scenario.model_fields,
    *(f"jobs.0.{key}" for key in Job.model_fields),
    *(f"platform.{key}" for key in (*Platform.model_fields, "preset", "when")),
    *(f"platform.memories.sram.{key}" for key in Memory.model_fields),
    "jobs.0.network.layers",
    "limits.memory_mib",
]
VALUES = st.recursive(
    st.sampled_from([0, -1, 1, 10**30, 1e-300, float("inf"), True, "", "x", "\0", "none", "sram"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["x", "npu"]), inner)
    ),
    max_leaves=3,
)


def test_a_key_reaches_a_job_by_position_or_name_or_else_all():
    table = {"jobs": [{"name": "a"}, {"name": "b"}]}
    for key, changed in (
        ("jobs.1.priority", "b"),
        ("jobs.a.priority", "a"),
        ("jobs.priority", "ab"),
    ):
        assert [job["name"] for job in with_key(table, key, 3)["jobs"] if "priority" in job] == [
            *changed
        ]
    assert table == {"jobs": [{"name": "a"}, {"name": "b"}]}


def test_values_are_toml_or_else_text():
    texts = ["400", "1.5", "true", "[1, 2]", '"7"', "ethos-u55-128", r"C:\models\a.tflite"]
    assert list(map(parse_value, texts)) == [400, 1.5, True, [1, 2], "7", *texts[-2:]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "jobs"),
        (TINY + "period = 20\n", "did you mean 'period_ms'"),
        (TINY + 'model = "m.tflite"\n', "either a model or a network"),
        ('[[jobs]]\nmodel = "C:\\Users\\m.tflite"\n', "single quotes"),
        ("a = " + "[" * 5000, "nested too deeply"),
        (TINY + "period_ms = 1e-6\n" + "[platform]\nnpu = 'none'\n", "duration"),
    ],
)
def test_a_wrong_scenario_names_its_file_and_fault(tmp_path, text, message):
    (tmp_path / "s.toml").write_text("duration_ms = 1e6\n" + text)
    with pytest.raises(BadInput, match=message):
        Simulator(tmp_path / "s.toml").estimate()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_ways_of_saving_change_nothing(tmp_path, encoding):
    (tmp_path / "s.toml").write_text(f"# 5 µs\n{TINY}", encoding=encoding, newline="\r\n")
    assert Target.of(tmp_path / "s.toml").table == tomllib.loads(TINY)


def test_a_code_page_is_named(tmp_path):
    (tmp_path / "s.toml").write_text(f"# 5 µs\n{TINY}", encoding="cp1252")
    with pytest.raises(BadInput, match="save it as UTF-8"):
        Simulator(tmp_path / "s.toml")


def test_any_value_for_any_key_gives_a_result_or_a_refusal():
    job = {"network": {"input": [4], "layers": [{"type": "relu"}]}}
    target = Target({"platform": {"npu": "none"}, "jobs": [job]}, "s.toml", Path("folder"))

    def is_taken(changes):
        try:
            assert Simulator(target, settings=changes).run().to_json()["schema"] == 1
        except NpusimError as error:
            assert str(error).count("\n") < 2
            return False
        return True

    @settings(max_examples=400)
    @given(st.dictionaries(st.sampled_from(KEYS), VALUES, min_size=1, max_size=2))
    def try_at_random(changes):
        is_taken(changes)

    try_at_random()
    # Refusing everything would pass so far, and so would taking everything.
    for key, good, bad in (
        ("threshold_ms", 1, -1),
        ("jobs.0.name", "x", ["x"]),
        ("jobs.0.period_ms", 1, 0),
        ("jobs.0.priority", 1, "x"),
        ("platform.npu_mhz", 1, float("inf")),
        ("platform.weights_in", "sram", "x"),
        ("platform.enforce_sizes", True, "x"),
        ("platform.memories.sram.read_latency_cycles", 0, 10**30),
        ("limits.memory_mib", 1, 0),
    ):
        assert (is_taken({key: good}), is_taken({key: bad})) == (True, False), key


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("jobs.0.period", r"did you mean 'period_ms'\?$"),
        ("jobs.b.priority", "nothing is named 'b'; choose from a$"),
        ("platform.memories.mram.read_latency_cycles", "no memory 'mram'; choose from sram, ext"),
    ],
)
def test_a_mistyped_key_gets_its_cause_alone(tmp_path, key, message):
    (path := tmp_path / "s.toml").write_text(TINY)
    with pytest.raises(BadInput, match=message):
        Simulator(path, settings={key: 1})


def test_only_file_names_that_are_typed_start_from_the_working_folder(tmp_path):
    (path := tmp_path / "s.toml").write_text(TINY)
    settings = {"jobs.0.network.layers.0.weights": "w.npy", "jobs.0.network.layers.0.input": "x"}
    [layer] = Target.of(path).with_settings(settings).table["jobs"][0]["network"]["layers"]
    assert (layer["weights"], layer["input"]) == (str(Path("w.npy").absolute()), "x")
