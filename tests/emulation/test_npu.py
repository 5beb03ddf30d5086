"""Firmware drives the NPU, and meets what it would meet on a board."""

import pytest

import npusim
from npusim.arch import registers as reg
from npusim.arch.events import event_numbers
from npusim.arch.spec import NPUS
from npusim.findings import Kind
from tests.support import bare_metal as metal
from tests.support.bare_metal import DDR, DONE, NEW, OLD, SRAM, U55, U65, U85, copying, shown
from tests.support.builds import saved
from tests.support.streams import Stream

ADAPTER_KEYS = (
    *("max_reads", "max_writes", "max_transfers", "read_latency_cycles", "write_latency_cycles"),
    *("pulse_on_cycles", "pulse_off_cycles", "bandwidth_cap_beats"),
)


def kinds(booted):
    return {finding.kind for finding in booted.findings}


@pytest.mark.parametrize(
    ("system", "npu"),
    [
        ("corstone-300", "ethos-u55-32"),
        ("corstone-300", "ethos-u65-512"),
        ("corstone-310", "ethos-u55-256"),
        ("corstone-315", U65),
        ("corstone-320", "ethos-u85-2048"),
    ],
)
def test_each_corstone_runs_a_stream_and_counts_it(boot, system, npu):
    generation = NPUS[npu].generation
    events = "NPU_ACTIVE", f"{generation.port_names[0]}_WR_DATA_BEAT_WRITTEN"
    pmu = {reg.PMEVTYPER + 4 * n: event_numbers(generation)[e] for n, e in enumerate(events)}
    pmu |= {reg.PMCNTENSET: 3, reg.PMCR: 1}
    registers = {generation.pmu_base + offset: value for offset, value in pmu.items()}
    booted = boot("counts", system, stream=copying(npu), registers=registers)
    [stream] = booted.streams
    assert shown(booted) == [DONE, NEW, stream.active_cycles, 4096 // NPUS[npu].beat_bytes]
    assert booted.passed and booted.ending.cause == "eot" and Kind.EARLY_ACCESS not in kinds(booted)


@pytest.mark.parametrize("way", ["waits_for_event", "polls", "masked"])
def test_every_way_to_wait_sees_the_end_in_its_time(boot, way):
    booted = boot(way, stream=copying(size_bytes=1 << 16))
    assert booted.passed and shown(booted) == [DONE, NEW]
    assert 0 < booted.time_ms * 500e3 - booted.streams[0].active_cycles < 8000


def test_polling_a_long_stream_is_quick_and_the_cpus_timer_sees_it_all(boot):
    booted = boot("polls_with_ticks", stream=copying(size_bytes=1 << 20, times=8))
    cycles = booted.streams[0].active_cycles
    assert cycles > 10**6 and booted.instructions < 10**4
    assert shown(booted) == [DONE, NEW, pytest.approx(cycles / 32000, abs=1)]


def test_an_interrupt_that_comes_just_as_the_cpu_goes_to_sleep_is_not_lost(boot):
    booted = boot("sleeps_late", stream=copying(size_bytes=2048))
    assert booted.passed and 200 < booted.streams[0].active_cycles < 700


@pytest.mark.parametrize(("pairs", "seen"), [(1000, OLD), (20_000, NEW)])
def test_a_delay_must_be_long_enough(boot, pairs, seen):
    assert shown(boot("delays", stream=copying(size_bytes=1 << 16), number=pairs)) == [seen]


@pytest.mark.parametrize("output", [SRAM, SRAM - 0x1000_0000, DDR])
def test_outputs_that_are_read_too_early_are_the_old_bytes(boot, output):
    booted = boot("reads_early", stream=copying(U65, 1 << 17), output=output)
    assert shown(booted) == [OLD, DONE, NEW]
    assert any(note.startswith("reads_early (0x") for note in booted.notes)


def test_a_dump_has_nothing_of_a_stream_that_had_not_finished(boot, tmp_path):
    options = {"dump": f"{tmp_path}/out@{SRAM},4"}
    booted = boot("leaves_early", stream=copying(size_bytes=1 << 16), options=options)
    assert (tmp_path / "out").read_bytes() == metal.words(OLD)
    assert any("still running" in note for note in booted.notes)


def test_each_inference_sees_its_own_input_and_a_boot_repeats_exactly(boot):
    booted, again = (boot("repeats", stream=copying()) for _ in range(2))
    assert shown(booted) == [DONE, 1, DONE, 2, DONE, 3] and len(booted.streams) == 3
    assert booted.to_json() == again.to_json()


def test_a_reset_ends_a_stream_without_outputs_or_interrupt(boot):
    booted = boot("resets_npu", stream=copying(size_bytes=1 << 16), number=20_000)
    assert shown(booted) == [reg.Status.RUNNING, 0, 0, OLD, DONE, NEW]
    assert booted.passed and len(booted.streams) == 1


@pytest.mark.parametrize(
    ("system", "npu"), [("corstone-300", U55), ("corstone-300", U65), ("corstone-320", U85)]
)
def test_timing_adapters_give_the_cycles_of_run(boot, tmp_path, cli, system, npu):
    stream = copying(npu, 1 << 15)
    model = saved(tmp_path, stream.model(1 << 15, bytes(1 << 15)))
    mode = "--memory-mode=Shared_Sram"
    ran = cli("run", model, "--platform", system, "--npu", npu, mode, "--json=-").json
    writes, settings = [], {}
    for name, base in zip(("sram", "ext"), metal.ADAPTERS[system], strict=True):
        for n, key in enumerate(ADAPTER_KEYS):
            settings[f"platform.memories.{name}.{key}"] = ran["platform"]["memories"][name][key]
            writes.append((base + 4 * n, int(ran["platform"]["memories"][name][key])))
    by_firmware, by_user, unset = (
        boot("sleeps", system, stream=stream, **how).streams[0].active_cycles
        for how in ({"writes": writes}, {"options": {"settings": settings}}, {})
    )
    assert by_firmware == by_user == ran["npu"]["active_cycles"] > unset


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"output": 0x3000_1000}, ["bus error in OP_DMA_START at 0x90000020", "0x30001000"]),
        ({"output": DDR}, ["bus error in OP_DMA_START", "0x70000000"]),
        ({"registers": {reg.QBASE: 0x2000_0000}}, ["0x20000000", "outside memory"]),
    ],
    ids=["arena in DTCM", "U55 writes through its read-only port", "stream in DTCM"],
)
def test_an_npu_fault_names_the_command_and_the_address(cli, arguments, given, words):
    done = cli(*arguments("sleeps", stream=copying(), **given))
    status, output = (int(line, 16) for line in done.out.split()[:2])
    assert done.status == 1 and status & reg.Status.BUS_ERROR and output == OLD
    assert all(each in done.err for each in words), done.err


def test_a_command_that_the_npu_does_not_know_is_a_parse_error(boot):
    stream = Stream()
    stream.data = metal.words(0x3FF)
    booted = boot("sleeps", stream=stream.stop())
    assert shown(booted)[0] & reg.Status.PARSE_ERROR
    assert "parse error" in booted.failure(Kind.NPU).detail


@pytest.mark.parametrize(
    ("system", "npu", "chosen", "cpu"),
    [
        ("corstone-300", None, "corstone-300", 0xD22),
        ("corstone-310", U65, "corstone-310", 0xD23),
        ("corstone-320", None, "corstone-320", 0xD23),
        ("corstone-320", U65, "corstone-315", 0xD23),
    ],
)
def test_the_image_chooses_the_corstone(case, system, npu, chosen, cpu):
    elf, data = case("identifies", system)
    booted = npusim.boot(elf, npu=npu, data=data, timeout_s=30)
    spec = booted.platform.spec
    assert booted.platform.name == chosen and shown(booted) == [spec.id, spec.config, cpu]
