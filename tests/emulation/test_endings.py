"""A boot says why it ended, and where."""

import pytest

from tests.support.bare_metal import copying

BUS_ERROR = "a bus error at 0x0f000000"
NO_HANDLERS = {"flags": ["-DNO_HANDLERS"]}


@pytest.mark.parametrize(
    ("name", "given", "function", "words"),
    [
        ("reads_nowhere", {}, "reads_nowhere", BUS_ERROR),
        ("reads_nowhere", {"on_fault": "spin"}, "reads_nowhere", BUS_ERROR),
        ("reads_nowhere", {"on_fault": "print_and_end"}, "reads_nowhere", BUS_ERROR),
        ("reads_nowhere", {"on_fault": "undefined"}, "reads_nowhere", "locked up in undefined"),
        ("reads_nowhere", NO_HANDLERS, "reads_nowhere", "no handler, so the CPU locked up"),
        ("on_process_stack", {"number": 2}, "reads_nowhere", BUS_ERROR),
        ("on_process_stack", {"number": 3, **NO_HANDLERS}, "reads_nowhere", BUS_ERROR),
        ("undefined", {}, "undefined", "an undefined instruction"),
        ("breaks", {}, "breaks", "a breakpoint instruction"),
        ("divides", {}, "divides", "UsageFault in divides"),
        ("jumps_nowhere", {}, None, "0x0f000000, called from jumps_nowhere"),
        ("overflows", {"number": 0x3000_7000, "on_fault": "spin"}, "recurse", "stack overflow"),
        ("overflows", {"number": 0x3000_7020}, "recurse", "stack overflow"),
        ("overflows", {}, "recurse", "the stack has overflowed its memory"),
        ("moves_vectors", {}, "spin", "an undefined instruction"),
    ],
)
def test_a_cpu_fault_names_its_function(boot, name, given, function, words):
    booted = boot(name, **given)
    assert (booted.ending.cause, booted.function) == ("cpu-fault", function), booted.ending
    assert words in booted.failure().detail


def test_a_fault_handler_gets_to_print(cli, arguments):
    done = cli(*arguments("reads_nowhere"))
    assert done.status == 1 and done.out.startswith("fault\n")
    assert "HardFault in reads_nowhere" in done.err


@pytest.mark.parametrize(
    ("name", "function", "what"),
    [
        ("spin", "spin", "endless loop"),
        ("spins_masked", "spins_masked", "endless loop"),
        ("spins_above_ticks", "spins_above_ticks", "endless loop"),
        ("spins_in_handler", "spin", "endless loop"),
        ("stops_its_ticks", "stops_its_ticks", "endless loop"),
        ("never_starts", "never_starts", "WFI"),
        ("never_enables", "never_enables", "WFE"),
    ],
)
def test_a_wait_that_nothing_can_end_is_a_hang(boot, name, function, what):
    booted = boot(name, stream=copying())
    assert (booted.ending.cause, booted.function) == ("hang", function)
    assert f"its {what} in {function}" in booted.failure().detail


@pytest.mark.parametrize(
    "name", ["idles", "idles_asleep", "idles_unprivileged", "sleeps_on_single_ticks"]
)
def test_waiting_for_systick_is_no_hang_and_repeats_exactly(boot, name):
    booted = boot(name)
    assert booted.passed and booted.uart == "worked\n", booted.ending
    assert booted.to_json() == boot(name).to_json()


def test_time_follows_the_instructions(boot):
    booted = boot("counts_down", number=500_000)
    assert booted.instructions == pytest.approx(10**6, abs=100)
    assert booted.time_ms == pytest.approx(10**6 / 500e3, rel=0.03)


def test_what_runs_after_the_eot_is_not_counted(boot):
    booted = boot("runs_on")
    assert booted.passed and booted.instructions is None and booted.time_ms < 0.01


@pytest.mark.parametrize("name", ["busy", "busy_with_npu"])
def test_a_timeout_says_where_the_firmware_was(boot, name):
    booted = boot(name, options={"timeout_s": 0.3})
    assert (booted.ending.cause, booted.function, booted.passed) == ("timeout", name, False)


def test_a_request_for_a_reset_ends_the_boot(boot):
    booted = boot("resets_cpu")
    assert (booted.ending.cause, booted.function, booted.passed) == ("reset", "resets_cpu", False)
    assert booted.to_json() == boot("resets_cpu").to_json()


def test_firmware_that_reports_an_error_fails(boot):
    assert "Invoke failed" in boot("reports_error").failure().detail
