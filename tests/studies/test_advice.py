import json

import pytest

from firmware_model.runtime.model import Model, Operator, Subgraph
from npusim import Simulator
from npusim.studies.advice import advise
from tests.firmware_model.tflm.graphs import constant, options, tensor
from tests.support.builds import saved
from tests.support.scenarios import HOSTED, LARGE, SMALL, conv, network, write_scenario

DENSE = {"input": [512], "layers": [{"type": "fully_connected", "name": "dense", "units": 128}]}


@pytest.fixture
def scenario(tmp_path):
    return lambda model, **keys: write_scenario(tmp_path / "m.toml", {"network": model}, **keys)


def advice_for(target, thorough=False):
    simulator = Simulator(target)
    return advise(simulator, simulator.estimate(), thorough=thorough)


def simulated(advice):
    return [each for each in advice.changes if each.gain_percent is not None]


def test_every_gain_is_what_its_settings_give(cli, scenario):
    target = scenario(DENSE)
    document = cli("run", target, "--advise", "--json", "-").json
    changes = document["advice"]["changes"]
    gains = [each["gain_percent"] for each in changes]
    assert len(gains) > 2 and gains == sorted(gains, reverse=True)
    for each in changes:
        options = [f"--set={key}={value}" for key, value in each["settings"].items()]
        latency_ms = cli("run", target, "--json", "-", *options).json["latency_ms"]
        assert each["time_ms"] == latency_ms
        gain = 100 * (1 - latency_ms / document["latency_ms"])
        assert each["gain_percent"] == pytest.approx(gain, abs=0.01)


def test_by_default_one_retiming_is_tried_and_the_summary_names_it(cli, scenario):
    [change] = simulated(advice_for(scenario(DENSE)))
    assert change.change == "twice the bandwidth of ext" and 20 < change.gain_percent < 50
    summary = cli("run", scenario(DENSE)).out.partition("Summary")[2]
    assert change.change in summary and "--set platform.memories.ext" in summary
    assert "--advise" in summary


def test_a_wide_memory_that_answers_late_needs_less_latency(scenario):
    late = {"bandwidth_cap_beats": 0, "pulse_off_cycles": 0, "read_latency_cycles": 400}
    [change] = simulated(advice_for(scenario(DENSE, platform={"memories": {"ext": late}})))
    assert change.change == "half the latency of ext" and change.gain_percent > 30


def test_a_model_bound_by_macs_needs_the_next_npu_unless_it_is_compiled(scenario, tmp_path):
    target = scenario(LARGE, platform={"npu": "ethos-u55-32"})
    assert advice_for(target, True).changes[0].settings == {"platform.npu": "ethos-u55-64"}
    (tmp_path / "vela.tflite").write_bytes(Simulator(target).workloads[0].binary)
    changes = advice_for(tmp_path / "vela.tflite", True).changes
    assert not any("platform.npu" in each.settings for each in changes)


def test_the_next_npu_keeps_the_clock_and_the_memories(scenario):
    simulator = Simulator(scenario(LARGE, platform={"npu": "ethos-u85-256"}))
    changes = advise(simulator, simulator.estimate(), thorough=False).changes
    [settings] = [each.settings for each in changes if "platform.npu" in each.settings]
    now, then = simulator.platform, simulator.with_settings(settings).platform
    assert (then.npu, then.npu_mhz, then.memories) == ("ethos-u85-512", now.npu_mhz, now.memories)


def test_the_next_npu_has_settings_that_can_be_typed_and_saved(cli, scenario):
    target = scenario(LARGE, platform={"preset": "alif-ensemble-e8", "npu": "ethos-u55-128"})
    changes = cli("run", target, "--timing-only", "--json", "-").json["advice"]["changes"]
    [settings] = [each["settings"] for each in changes if "platform.npu" in each["settings"]]
    assert all(type(value) in (int, float, str) for value in settings.values())
    now, then = Simulator(target).platform, Simulator(target, settings=settings).platform
    assert (then.npu, then.npu_mhz, then.memories) == ("ethos-u55-256", now.npu_mhz, now.memories)


def test_a_host_operator_is_named_and_no_gain_is_claimed_for_moving_it(scenario):
    changes = advice_for(scenario(HOSTED)).changes
    assert changes[0].settings == {"platform.cpu_mhz": 1000}
    assert "CONV_2D 'second'" in changes[-1].change and changes[-1].gain_percent is None


def test_a_change_that_does_not_fit_is_not_advised(scenario):
    target = scenario(DENSE, platform={"memories": {"sram": {"size_kib": 16}}})
    [change] = [each for each in advice_for(target, True).changes if "weights" in each.change]
    assert (change.gain_percent, change.note) == (None, "it does not fit in sram")


def test_without_an_npu_the_only_clock_is_not_doubled(scenario):
    changes = advice_for(scenario(SMALL, platform={"npu": "none"})).changes
    assert {key for each in changes for key in each.settings} == {"platform.cpu", "platform.npu"}


def test_a_large_model_is_only_told_how_to_ask(cli, scenario):
    large = network(conv("first", 32)) | {"input": [400, 400, 8]}
    target = scenario(large, platform={"npu": "ethos-u55-32"})
    assert not simulated(advice_for(target))
    assert "--advise simulates" in cli("run", target, "--timing-only").out


def test_of_several_jobs_the_one_nearest_its_deadline_is_measured(tmp_path):
    easy = {"name": "easy", "network": SMALL, "period_ms": 10}
    tight = {"name": "tight", "network": DENSE, "period_ms": 10, "deadline_ms": 0.5}
    simulator = Simulator(write_scenario(tmp_path / "jobs.toml", easy, tight))
    advice = advise(simulator, simulator.estimate(), thorough=False)
    [change] = simulated(advice)
    assert advice.measure == "worst response of tight"
    after = simulator.with_settings(change.settings).estimate()
    assert change.time_ms == after.jobs[1].worst_response_ms


def test_the_same_run_gives_the_same_json(cli, scenario):
    first, second = (cli("run", scenario(DENSE), "--json", "-").out for _ in range(2))
    assert first == second and '"gain_percent"' in first


# No change to this hardware needs a compile.
BOARD = {"preset": "corstone-300", "npu": "ethos-u55-256", "memory_mode": "Sram_Only"}


def model_changes(target):
    advice = advice_for(target, True)
    changes = [each for each in advice.changes if each.of == "model" and each.is_worthwhile]
    assert changes and advice.changes[: len(changes)] == changes
    return changes


def test_rounder_channels_lead_and_gain_what_a_model_built_that_way_gains(scenario):
    def built(channels):
        return network(conv("wide", channels), conv("next", 16), conv("last", 8, kernel=1))

    changes = model_changes(scenario(built(17), platform=BOARD))
    [change] = [each for each in changes if "fill the MAC array: 'wide' 17 to 16" in each.change]
    assert change.needs_training and "trained again" in change.note
    wanted_ms = Simulator(scenario(built(16), platform=BOARD)).estimate().latency_ms
    assert change.time_ms == pytest.approx(wanted_ms, rel=0.03)


def test_a_layer_that_its_weights_bound_is_narrowed_and_pruned(cli, scenario):
    last = {"type": "fully_connected", "name": "classes", "units": 8}
    target = scenario(
        DENSE | {"layers": [*DENSE["layers"], last]}, platform={"preset": "himax-we2"}
    )
    printed = cli(
        "run", target, "--advise", "--json", saved_json := target.with_suffix(".json")
    ).out
    first, second, *_ = json.loads(saved_json.read_text())["advice"]["changes"]
    assert "(128 to 64) in 'dense', whose weights bound it" in first["change"]
    assert 40 < first["gain_percent"] < 50 and first["layers"] == ["dense"]
    assert "pruned" in second["change"] and second["needs_training"]
    assert "trained again" in printed.partition("Summary")[2]


def test_a_host_operator_is_moved_with_velas_reason_and_no_training(scenario):
    change = model_changes(scenario(HOSTED, platform=BOARD))[0]
    assert change.change.startswith("CONV_2D 'second' off the host") and not change.needs_training
    assert change.gain_percent > 20 and "Unsupported kernel stride: 4, 4" in change.note


def test_a_transposed_input_is_named_with_what_it_costs(tmp_path):
    planes, pixels = (tensor(shape, "int8", 0.1) for shape in [(1, 3, 32, 32), (1, 32, 32, 3)])
    operators = Operator("TRANSPOSE", (0, 1), (2,)), Operator("ADD", (2, 2), (3,), options("Add"))
    tensors = planes, constant([0, 2, 3, 1]), pixels, pixels
    model = saved(tmp_path, Model((Subgraph(tensors, operators, (0,), (3,)),)))
    [change] = model_changes(
        write_scenario(tmp_path / "m.toml", {"model": model.name}, platform=BOARD)
    )
    assert change.change.startswith("TRANSPOSE") and change.gain_percent > 20
    assert not change.needs_training
    assert "TRANSPOSE" in advice_for(model).changes[-1].change


def test_a_trained_layer_is_not_left_out(tmp_path):
    row = tensor((1, 16, 64), "int8", 0.1)
    tensors = row, constant([[[1] * 64] * 64], "int8", 0.1), row, row
    product = Operator("BATCH_MATMUL", (0, 1), (2,), options("BatchMatMul"))
    graph = Subgraph(tensors, (product, Operator("ADD", (2, 2), (3,), options("Add"))), (0,), (3,))
    model = saved(tmp_path, Model((graph,)))
    target = write_scenario(tmp_path / "m.toml", {"model": model.name}, platform=BOARD)
    changes = [each.change for each in advice_for(target, True).changes]
    assert changes and "BATCH_MATMUL 'layer' left out" not in changes
