"""What holds for any stream on any memory."""

from dataclasses import replace
from itertools import pairwise
from math import inf
from random import Random

import pytest

from npusim.arch.areas import Area
from npusim.arch.spec import NPUS
from npusim.config.platform_files import resolve_platform
from npusim.errors import BadInput, Unsupported
from npusim.program.operations import Kernel
from npusim.timing.stream_timing import MACS, OUTPUT_UNIT
from npusim.timing.system import port_timing, rules_of, usual_link
from tests.support.timing import FAST, Kernels, random_kernels

CASES = [(npu, seed) for npu in NPUS for seed in range(8)]
CHAINED = 2 << 14


def random_memory(random, name, port):
    timing = replace(
        FAST,
        memory=name,
        axi_port=port,
        beats_per_cycle=random.choice([1, 1, 0.5, 0.1]),
        read_latency=random.choice([4, 32, 500]),
        write_latency=random.choice([4, 32, 250]),
        max_reads=random.choice([1, 8, 64]),
        max_writes=random.choice([1, 8, 64]),
    )
    if random.random() < 0.3:
        return replace(timing, period=40, open_cycles=32, budget_beats=random.choice([8, 64]))
    return timing


def total_beats(timing):
    return sum(traffic.beats for traffic in timing.traffic.values())


def case(npu, seed):
    random = Random(f"{npu} {seed}")
    memories = random_memory(random, "arena", 0), random_memory(random, "constants", 1)
    return random_kernels(random, npu), memories


@pytest.mark.parametrize(("npu", "seed"), CASES)
def test_nothing_is_faster_than_its_macs_or_its_memories(npu, seed):
    stream, (arena, constants) = case(npu, seed)
    timing = stream.timing(arena, constants)
    kernels = [each for step in timing.steps for each in step.operations if type(each) is Kernel]
    assert timing.unit_cycles[MACS] >= sum(kernel.macs for kernel in kernels) / stream.spec.macs
    assert timing.active_cycles >= max(timing.unit_cycles.values())
    reads, writes = (timing.traffic[0, written] for written in (False, True))
    assert timing.active_cycles >= max(reads.beats, writes.beats) / arena.beats_per_cycle
    assert timing.active_cycles >= 0.95 * reads.bursts * arena.read_latency / arena.max_reads
    periods = timing.active_cycles / arena.period + 2
    assert reads.beats + writes.beats <= periods * arena.budget_beats


@pytest.mark.parametrize(("npu", "seed"), CASES)
def test_a_slower_memory_is_never_materially_faster(npu, seed):
    """A few per cent can go either way, as one channel's delay gives another its turn."""
    stream, pulsed = case(npu, seed)
    memories = [replace(each, period=inf, open_cycles=inf, budget_beats=inf) for each in pulsed]
    cycles = stream.cycles(*memories)
    for number, memory in enumerate(memories):
        for slower in (
            replace(memory, beats_per_cycle=memory.beats_per_cycle / 2),
            replace(memory, read_latency=2 * memory.read_latency),
            replace(memory, write_latency=2 * memory.write_latency),
            replace(memory, max_reads=1, max_writes=1),
        ):
            changed = [slower if n == number else each for n, each in enumerate(memories)]
            assert stream.cycles(*changed) >= 0.95 * cycles


@pytest.mark.parametrize(("npu", "seed"), CASES[::3])
def test_steps_add_up_and_no_unit_does_two_things_at_once(npu, seed):
    stream, memories = case(npu, seed)
    timing = stream.timing(*memories)
    edges = [0, *(step.end for step in timing.steps)]
    assert [step.start for step in timing.steps] == edges[:-1]
    assert edges == sorted(edges)
    assert edges[-1] == timing.active_cycles
    activities = list(timing.activities())
    assert all(0 <= each.start <= each.end <= timing.active_cycles + 1 for each in activities)
    for track in ("MAC array", OUTPUT_UNIT, "arena: input", "constants: weights"):
        own = [each for each in activities if each.track == track]
        assert all(one.end <= other.start + 1e-6 for one, other in pairwise(own))


@pytest.mark.parametrize("npu", ["ethos-u55-64", "ethos-u65-512", "ethos-u85-2048"])
@pytest.mark.parametrize(
    "memory",
    [
        {"bytes_per_cycle": 0.001, "clock_mhz": 0.01},
        {"pulse_on_cycles": 1, "pulse_off_cycles": 1, "bandwidth_cap_beats": 1},
        {"pulse_on_cycles": 1, "pulse_off_cycles": 10_000_000, "bandwidth_cap_beats": 1},
        {"pulse_on_cycles": 1, "pulse_off_cycles": 0, "bandwidth_cap_beats": 10_000_000},
        {"read_latency_cycles": 1e7, "write_latency_cycles": 1e7, "max_transfers": 1},
        {"bytes_per_cycle": 1, "bandwidth_cap_beats": 0, "other_traffic_mb_s": 490},
    ],
)
def test_an_extreme_platform_is_timed_like_any_other(npu, memory):
    small = {"weight_buffer_bytes": 64, "scale_buffer_bytes": 64, "command_buffer_bytes": 64}
    memories = {"sram": memory, "ext": memory}
    platform = resolve_platform({"npu": npu, "memories": memories, "npu_timing": small})
    rules = rules_of(platform, NPUS[npu])
    ports = [
        port_timing(usual_link(platform, area), NPUS[npu], rules, platform.npu_mhz)
        for area in (Area.ARENA, Area.CONSTANTS)
    ]
    for seed in range(4):
        stream = random_kernels(Random(seed), npu)
        timing = stream.timing(*ports, **small)
        assert timing.active_cycles >= max(timing.unit_cycles.values())
        assert total_beats(timing) == total_beats(stream.timing())


def test_other_traffic_that_takes_everything_is_refused():
    platform = resolve_platform({"memories": {"sram": {"other_traffic_mb_s": 4000}}})
    with pytest.raises(BadInput, match=r"memories\.sram\.other_traffic_mb_s .* 4000 MB/s"):
        port_timing(
            usual_link(platform, Area.ARENA),
            platform.spec,
            rules_of(platform, platform.spec),
            platform.npu_mhz,
        )


def test_a_single_bank_serves_both_ports_reads_and_writes_in_turn():
    def copy_cycles(**settings):
        memories = {"sram": {"pulse_off_cycles": 0, "bandwidth_cap_beats": 0, **settings}}
        platform = resolve_platform({"preset": "corstone-320", "memories": memories})
        link, spec = usual_link(platform, Area.FAST_SCRATCH), platform.spec
        sram = port_timing(link, spec, rules_of(platform, spec), platform.npu_mhz)
        return Kernels("ethos-u85-256").dma((1, 0), (1, 1 << 20), 16 * 20_000).cycles(sram)

    assert copy_cycles() == pytest.approx(20_000 / 2, rel=0.02)
    assert copy_cycles(total_bytes_per_cycle=16) == pytest.approx(2 * 20_000, rel=0.02)


def test_a_chain_that_never_ends_is_timed_in_pieces():
    stream = Kernels("ethos-u85-128").add((4, 4, 16), ofm_flags=CHAINED)
    for _ in range(99):
        stream.op("ELEMENTWISE", 1)
    timing = stream.timing()
    assert len(timing.steps) == 25
    assert timing.active_cycles >= timing.unit_cycles[OUTPUT_UNIT] == 100 * 256 / 2


@pytest.mark.parametrize("npu", ["ethos-u55-128", "ethos-u85-128"])
def test_empty_transfers_and_waits_for_nothing_cost_only_their_commands(npu):
    stream = Kernels(npu).op("DMA_WAIT", 0).op("KERNEL_WAIT", 3).dma((0, 0), (1, 0), 0)
    assert stream.cycles() == 4 + stream.words + 1
    timing = Kernels(npu).conv((2, 2, 16), 16, weight_bytes=0, scale_bytes=0).timing()
    assert "constants" not in timing.steps[0].memory_bytes


def test_a_kernel_of_too_many_jobs_is_refused_before_it_is_cut():
    stream = Kernels().pool((1, 1, 1), kernel=(60_000, 60_000))
    with pytest.raises(BadInput, match=r"limits\."):
        stream.timing()


@pytest.mark.parametrize(
    "npu", ["ethos-u55-32", "ethos-u65-512", "ethos-u85-128", "ethos-u85-1024"]
)
def test_a_damaged_stream_is_timed_or_refused(npu):
    random, timed = Random(npu), 0
    for _ in range(100):
        stream = random_kernels(random, npu)
        data = bytearray(stream.data)
        for _ in range(random.randint(1, 6)):
            word = random.randrange(0, len(data), 4)
            data[word + 2] ^= 1 << random.randrange(5)  # of the parameter, so that it still parses
            data[word + 3] ^= random.choice([0] * 20 + [0x80])
        stream.data = bytes(data)
        try:
            timing = stream.timing(block_jobs=3000)
        except (BadInput, Unsupported):
            continue
        assert timing.active_cycles >= timing.unit_cycles[MACS]
        timed += 1
    assert timed > 50
