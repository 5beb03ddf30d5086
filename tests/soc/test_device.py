"""The NPU as a device, driven through nothing but registers, memory and its interrupt."""

import numpy as np
import pytest

from npusim.arch import registers as reg
from npusim.arch.events import event_numbers
from npusim.arch.registers import Status
from tests.support.scripted_host import ScriptedHost, chip_of, run_together
from tests.support.streams import Stream

U55, U65, U85 = "ethos-u55-128", "ethos-u65-256", "ethos-u85-256"
DATA = np.random.default_rng(0).bytes(4096)


def copying(host, ports=(1, 0), memory="ext"):
    """A start that copies DATA from region 0 to region 1, and the array that it arrives in."""
    stream = Stream(host.unit.spec.name).dma((0, 0), (1, 0), len(DATA)).op("DMA_WAIT").stop()
    (source, _), (target, array) = host.place(memory, DATA), host.place("sram", bytes(len(DATA)))
    return (host, stream.data, (source, target), ports), array


def test_each_of_two_npus_on_one_chip_runs_its_own_stream():
    chip = chip_of([U55, U85])
    hosts = ScriptedHost(chip, 0), ScriptedHost(chip, 1)
    starts, arrays = zip(*map(copying, hosts), strict=True)
    for host in hosts:
        host.count("NPU_ACTIVE")
    ends_ps = run_together(chip, *starts)
    for host, array, end_ps in zip(hosts, arrays, ends_ps, strict=True):
        assert host.read(reg.CONFIG) == host.unit.spec.config
        assert host.read(reg.STATUS) == 0xFFFF0022 and array.tobytes() == DATA
        assert end_ps == host.counted(0) * 2000 > 0  # at 500 MHz
    assert ends_ps[0] != ends_ps[1]


@pytest.mark.parametrize("npu", [U55, U65, U85])
def test_the_registers_choose_the_port_and_with_it_the_speed(npu):
    def run(port):
        host = ScriptedHost(chip_of([npu]))
        spec = host.unit.spec
        host.count(*(f"{name}_RD_DATA_BEAT_RECEIVED" for name in spec.generation.port_names))
        [end_ps] = run_together(host.chip, copying(host, (port, 0))[0])
        assert host.counted(port) >= len(DATA) // spec.beat_bytes and not host.counted(1 - port)
        return end_ps

    assert run(0) < run(1)


@pytest.mark.parametrize(("npu", "writes"), [(U55, False), (U65, True)])
def test_the_port_gives_the_right_to_write(npu, writes):
    host = ScriptedHost(chip_of([npu]))
    start, array = copying(host, (0, 1))
    run_together(host.chip, start)
    assert (array.tobytes() == DATA) == writes != bool(host.read(reg.STATUS) & Status.BUS_ERROR)


def test_a_reset_ends_a_run_without_an_interrupt():
    host = ScriptedHost(chip_of([U55]))
    (_, *arguments), _ = copying(host)
    with host.chip.clock.running() as env:
        host.start(*arguments)
        env.run(host.chip.npus[0].ends_at_ps // 2)
        assert host.read(reg.STATUS) == Status.RUNNING
        host.write(reg.RESET, 0)
        env.run()
    assert host.read(reg.STATUS) == 0 and not host.irq.is_raised
    assert run_together(host.chip, (host, *arguments)) == [host.chip.npus[0].ends_at_ps]


def test_without_the_clock_a_run_ends_at_once():
    host = ScriptedHost(chip_of([U55]))
    (_, *arguments), array = copying(host)
    host.start(*arguments)
    assert host.irq.is_raised and array.tobytes() == DATA
    host.write(reg.CMD, reg.CMD_CLEAR_IRQ)
    assert not host.irq.is_raised


def test_the_cycle_counter_can_be_set_and_stopped_while_the_npu_is_idle():
    host = ScriptedHost(chip_of([U85]))
    numbers = event_numbers(host.unit.spec.generation)
    host.count("NPU_ACTIVE")
    host.write_pmu(reg.PMCCNTR, 1000)
    host.write_pmu(reg.PMCCNTR_CFG, numbers["NPU_ACTIVE"] | numbers["NPU_IDLE"] << 16)
    with host.chip.clock.running() as env:
        env.run(10**6)
        host.start(*copying(host)[0][1:])
        env.run(10**9)
        assert host.read_pmu(reg.PMCCNTR) == 1000 + host.counted(0)


def test_a_counter_that_wraps_sets_its_flag():
    host = ScriptedHost(chip_of([U55]))
    host.count("NPU_ACTIVE", "NPU_ACTIVE")
    host.write_pmu(reg.PMEVCNTR + 4, 0xFFFFFFFF)
    run_together(host.chip, copying(host)[0])
    assert (host.counted(1), host.read_pmu(reg.PMOVSSET)) == (host.counted(0) - 1, 0b10)
    host.write_pmu(reg.PMOVSCLR, 0b10)
    assert host.read_pmu(reg.PMOVSSET) == 0


def test_one_ram_can_have_two_addresses_and_a_gap_has_none():
    bus, ram = chip_of([U55]).bus, np.zeros(16, np.uint8)
    for base in (0x2100_0000, 0x3100_0000):
        bus.map_memory(base, ram, "sram", writable=True)
    bus.write32(0x2100_0004, 0x12345678)
    assert bus.read32(0x3100_0004) == 0x12345678 and bus.find(0x2100_0020) is None
