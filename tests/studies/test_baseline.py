import json
from pathlib import Path

import pytest

from npusim import Simulator
from tests.support.scenarios import HOSTED, SMALL, conv, network, write_scenario

WIDER = network(conv("first"), conv("second", 32))
RELEASED = Path(__file__).with_name("format_1")  # results that npusim 0.1.0 wrote
REPRICED = "--latency-tolerance", "5"  # That release priced the host's operators less exactly.
SCENARIOS = Path(__file__).parents[2] / "scenarios"
LOOSE = "--latency-tolerance", 1e6, "--memory-tolerance", 1e6


@pytest.fixture
def scenario(tmp_path):
    return lambda model: write_scenario(tmp_path / "model.toml", {"network": model})


@pytest.fixture
def saved(cli, tmp_path):
    def save(target, *options):
        cli("run", target, "--timing-only", "--json", tmp_path / "base.json", *options)
        return tmp_path / "base.json"

    return save


@pytest.fixture
def gate(cli):
    """The names of the checks that failed, and what changed."""

    def run(target, baseline, *options):
        finished = cli("run", target, "--baseline", baseline, "--json", "-", *options)
        failed = [check["name"] for check in finished.json["checks"] if not check["passed"]]
        assert finished.status == bool(failed)
        return [name.removeprefix("baseline ") for name in failed], finished.json["baseline"]

    return run


def changes(changed):
    return {layer["name"]: layer["change"] for layer in changed["layers"]}


def test_the_same_run_passes_with_no_tolerance(scenario, saved, gate):
    strict = "--latency-tolerance", 0, "--memory-tolerance", 0
    target = scenario(HOSTED)
    assert gate(target, saved(target), *strict) == ([], {"settings": [], "layers": []})


@pytest.mark.parametrize(
    ("mhz", "options", "failed"),
    [
        (496, (), []),
        (494, (), ["latency"]),
        (400, ("--latency-tolerance", 25.01), []),
        (400, ("--latency-tolerance", 24.99), ["latency"]),
        (1000, ("--latency-tolerance", 0), []),
    ],
)
def test_latency_may_grow_by_the_tolerance(scenario, saved, gate, mhz, options, failed):
    target = scenario(SMALL)
    found, changed = gate(target, saved(target), "--set", f"platform.npu_mhz={mhz}", *options)
    assert found == failed
    assert changed["settings"] == [{"key": "platform.npu_mhz", "before": 500, "after": mhz}]


def test_more_memory_fails_and_the_layer_is_named(scenario, saved, gate, cli):
    baseline = saved(scenario(SMALL))
    failed, changed = gate(scenario(WIDER), baseline, "--latency-tolerance", 1000)
    assert failed == ["constants", "arena"]
    assert next(iter(changes(changed).items())) == ("second", "slower")
    assert gate(scenario(WIDER), baseline, *LOOSE)[0] == []
    text = cli("run", scenario(WIDER), "--baseline", baseline, "--set", "platform.cpu_mhz=9").out
    assert "second" in text.partition("Layers that changed")[2] and "platform.cpu_mhz" in text


def test_weights_that_move_into_sram_are_more_sram(scenario, saved, gate):
    target = scenario(SMALL)
    assert "use of sram" in gate(target, saved(target), "--set", "platform.weights_in=sram")[0]


def test_an_operator_that_falls_to_the_host_fails_at_any_tolerance(scenario, saved, gate):
    baseline = saved(scenario(SMALL))
    failed, changed = gate(scenario(HOSTED), baseline, *LOOSE)
    assert (failed, changes(changed)["second"]) == (["host operators"], "to the host")


def test_a_renamed_host_operator_is_not_new(scenario, saved, gate):
    baseline = saved(scenario(HOSTED))
    renamed = network(conv("a"), conv("b", kernel=7, stride=4))
    failed, changed = gate(scenario(renamed), baseline)
    assert (failed, changed["layers"]) == ([], [])


def test_one_operator_leaving_the_host_does_not_excuse_another(scenario, saved, gate):
    baseline = saved(scenario(HOSTED))
    swapped = network(conv("first", kernel=7, stride=4), conv("second"))
    failed, changed = gate(scenario(swapped), baseline, *LOOSE)
    assert failed == ["host operators"]
    assert changes(changed) == {"first": "to the host", "second": "to the NPU"}


def test_layers_of_a_compiled_file_are_matched_without_their_names(scenario, saved, gate, tmp_path):
    def compiled(model):
        (tmp_path / "vela.tflite").write_bytes(Simulator(scenario(model)).workloads[0].binary)
        return tmp_path / "vela.tflite"

    baseline = saved(scenario(HOSTED))
    failed, changed = gate(compiled(HOSTED), baseline, "--memory-tolerance", 1e6)
    assert "host operators" not in failed and changed["layers"] == []
    baseline = saved(compiled(SMALL))
    deeper = network(conv("new", 8, kernel=1), *SMALL["layers"])
    kinds = list(changes(gate(compiled(deeper), baseline)[1]).values())
    assert (kinds.count("added"), kinds.count("removed")) == (1, 0)


def test_several_jobs_are_matched_by_name_and_responses_are_held(saved, gate, tmp_path):
    one = {"name": "one", "network": SMALL, "period_ms": 5, "priority": 2}
    two = {"name": "two", "network": WIDER, "period_ms": 5, "priority": 1}
    path = tmp_path / "jobs.toml"
    baseline = saved(write_scenario(path, one, two))
    assert gate(write_scenario(path, two, one), baseline)[0] == []
    failed, changed = gate(write_scenario(path, one, two | {"priority": 3}), baseline)
    assert failed == ["worst response of one"]
    assert changed["settings"] == [{"key": "jobs.two.priority", "before": 1, "after": 3}]
    three = {"name": "three", "network": HOSTED}
    failed, changed = gate(write_scenario(path, one, two, three), baseline, *LOOSE)
    assert failed == ["host operators of three"]
    assert changed["settings"] == [{"key": "job", "before": None, "after": "three"}]


@pytest.mark.parametrize("has_names", [True, False])
def test_layers_that_look_alike_keep_their_own_partners(scenario, saved, gate, tmp_path, has_names):
    def built(*widths):
        """Layers are numbered in order, as converters do, so a new one renames all after it."""
        target = scenario(network(*(conv(f"conv {n}", width) for n, width in enumerate(widths))))
        if has_names:
            return target
        (tmp_path / "vela.tflite").write_bytes(Simulator(target).workloads[0].binary)
        return tmp_path / "vela.tflite"

    def large(changed):
        return [
            (each["change"], each["name"][:8])
            for each in changed["layers"]
            if not 0.8 < (each["after_ms"] or 0) / (each["before_ms"] or 1e-9) < 1.25
        ]

    baseline = saved(built(8, 8, 16, 8, 8, 16))
    wider = large(gate(built(8, 16, 16, 8, 8, 16), baseline)[1])
    names = ["conv 1", "conv 2"] if has_names else ["16x16x16"] * 2
    assert sorted(wider) == [("slower", name) for name in names]
    deeper = large(gate(built(4, 8, 8, 16, 8, 8, 16), baseline)[1])
    assert [change for change, _ in deeper if change in ("added", "removed")] == ["added"]
    assert dict(deeper)["added"] in ("conv 0", "conv 1", "16x16x4 ")


@pytest.fixture
def outputs_finding(cli, tmp_path):
    """What the gate makes of the outputs, once the baseline has been edited."""

    def run(before, after, edit=lambda document: None):
        document = cli("run", *before, "--json", "-").json
        edit(document)
        (tmp_path / "base.json").write_text(json.dumps(document))
        finished = cli("run", *after, "--baseline", tmp_path / "base.json", *LOOSE, "--json", "-")
        found = [f for f in finished.json["findings"] if f["name"].startswith("baseline outputs")]
        assert finished.status == any(not each["passed"] for each in found)
        return {each["name"]: (each["severity"], each["detail"]) for each in found}

    return run


def with_another_crc(document):
    document["outputs"][0]["crc32"] = "01234567"


def test_outputs_may_change_only_with_the_model_or_the_inputs(scenario, outputs_finding, tmp_path):
    def found(*arguments):
        return outputs_finding(*arguments)["baseline outputs"]

    same, other = [scenario(SMALL)], [write_scenario(tmp_path / "other.toml", {"network": WIDER})]
    assert found(same, [*same, "--npu", "ethos-u55-64"]) == ("pass", "the same CRCs as before")
    for after in (same, [*same, "--npu", "ethos-u55-64"]):
        severity, detail = found(same, after, with_another_crc)
        assert severity == "fail" and "01234567" in detail
    for after, reason in (
        (other, "the model did"),
        ([*same, "--input", "zeros"], "the inputs did"),
    ):
        severity, detail = found(same, after)
        assert severity == "pass" and reason in detail
    timed = [*same, "--timing-only"]
    assert found(timed, same)[0] == found(same, timed)[0] == "unchecked"


def test_each_job_answers_for_its_own_outputs(outputs_finding, tmp_path):
    jobs = ({"name": name, "network": SMALL, "period_ms": 5} for name in ("one", "two"))
    target = [write_scenario(tmp_path / "jobs.toml", *jobs)]
    found = outputs_finding(target, target, lambda run: with_another_crc(run["jobs"][1]["alone"]))
    assert [severity for severity, _ in found.values()] == ["pass", "fail"]


def test_a_worst_case_is_held_where_both_results_have_one(saved, gate, tmp_path):
    target = write_scenario(tmp_path / "job.toml", {"network": SMALL, "period_ms": 5})
    baseline = saved(target)
    document = json.loads(baseline.read_text())
    for worst_case_ms, failed in ((0.001, ["worst case"]), (None, [])):
        document["jobs"][0]["worst_case_ms"] = worst_case_ms
        baseline.write_text(json.dumps(document))
        assert gate(target, baseline)[0] == failed


@pytest.mark.parametrize("name", ["anomaly_detection", "host_fallback", "wake_word_and_person"])
def test_a_result_of_the_first_release_passes(gate, name):
    failed, changed = gate(SCENARIOS / f"{name}.toml", RELEASED / f"{name}.json", *REPRICED)
    assert (failed, changed["settings"]) == ([], [])


def test_a_result_of_the_first_release_still_catches_growth(cli, tmp_path):
    document = json.loads((RELEASED / "host_fallback.json").read_text())
    with_another_crc(document)
    next(use for use in document["memory"] if use["area"] == "arena")["used_bytes"] *= 0.98
    (baseline := tmp_path / "base.json").write_text(json.dumps(document))
    result = cli(
        "run", SCENARIOS / "host_fallback.toml", "--baseline", baseline, "--json", "-", *REPRICED
    ).json
    assert [check["name"] for check in result["checks"] if not check["passed"]] == [
        "baseline arena"
    ]
    assert any("01234567" in note and "not judged" in note for note in result["notes"])


def test_a_run_whose_firmware_fails_fails_the_gate(scenario, saved, gate):
    target = scenario(SMALL)
    tiny = "--set", "platform.enforce_sizes=true", "--set", "platform.memories.ext.size_kib=1"
    assert gate(target, saved(target), *tiny)[0] == ["firmware", "flash", "latency"]


def test_only_a_run_that_passes_replaces_its_own_baseline(scenario, saved, cli):
    target = scenario(SMALL)
    baseline = saved(target)
    before, both = baseline.read_bytes(), ("--baseline", baseline, "--json", baseline)
    finished = cli("run", target, *both, "--set", "platform.npu_mhz=100")
    assert (finished.status, baseline.read_bytes()) == (1, before)
    assert "not overwritten" in finished.err
    assert cli("run", target, *both, "--set", "platform.npu_mhz=900").status == 0
    assert json.loads(baseline.read_text())["platform"]["npu_mhz"] == 900


def test_no_other_output_replaces_the_baseline(scenario, saved, cli):
    baseline = saved(target := scenario(SMALL))
    finished = cli("run", target, "--baseline", baseline, "--html", baseline)
    assert finished.status == 2 and "would overwrite" in finished.err


def test_a_result_that_failed_only_its_baseline_can_be_the_next(scenario, saved, gate, tmp_path):
    old = saved(scenario(SMALL)).rename(tmp_path / "old.json")
    assert gate(scenario(WIDER), saved(scenario(WIDER), "--baseline", old))[0] == []


def test_a_utf8_mark_and_windows_line_ends_change_nothing(scenario, saved, gate):
    baseline = saved(target := scenario(SMALL))
    baseline.write_text(baseline.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert gate(target, baseline)[0] == []


def edited(**keys):
    return lambda text: json.dumps(json.loads(text) | keys).encode()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: b"", "not a whole result"),
        (lambda text: text[: len(text) // 2].encode(), "Invalid JSON"),
        (lambda text: b"[" * 100_000, "Invalid JSON"),
        (lambda text: b"[]", "not a whole result"),
        (lambda text: b'{"schema": 1, "points": [], "checks": []}', "not a whole result"),
        (lambda text: f"°{text}".encode("cp1252"), "save it as UTF-8"),
        (edited(latency_ms=float("nan")), "latency_ms"),
        (edited(latency_ms="fast"), "latency_ms"),
        (edited(latency_ms=None), "failed"),
        (edited(layers=[{"name": "x"}]), "layers.0"),
        (edited(schema=2), "schema 2"),
        (edited(checks=[{"name": "threshold", "passed": False, "detail": ""}]), "'threshold'"),
    ],
)
def test_a_bad_baseline_is_refused_before_the_model_is_read(scenario, saved, cli, damage, cause):
    baseline = saved(scenario(SMALL))
    baseline.write_bytes(damage(baseline.read_text()))
    (model := baseline.with_name("damaged.tflite")).write_bytes(b"no model")
    status, out, err = cli("run", model, "--baseline", baseline)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "base.json" in err and cause in err


def test_missing_files_are_named_together(cli, tmp_path):
    finished = cli("run", tmp_path / "m.tflite", "--baseline", tmp_path / "b.json")
    assert finished.status == 2 and "m.tflite" in finished.err and "b.json" in finished.err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--latency-tolerance", 5), "needs --baseline"),
        (("--baseline", "b.json", "--memory-tolerance", -1), "0 or more"),
        (("--baseline", "b.json", "--latency-tolerance", "nan"), "0 or more"),
        (("--json", "-", "--trace", "-"), "standard output"),
    ],
)
def test_options_that_make_no_sense_are_refused(cli, options, cause):
    finished = cli("run", "m.tflite", *options)
    assert finished.status == 2 and cause in finished.err
