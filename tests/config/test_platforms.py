import runpy
import tomllib
from pathlib import Path
from statistics import median

import pytest

from npusim import Simulator
from npusim.arch.areas import Area
from npusim.config.platform import MEMORY_MODES
from npusim.config.platform_files import platform_path, preset_names, resolve_platform, toml_text
from npusim.config.tables import merged
from npusim.errors import BadInput
from npusim.models.vela_config import vela_options
from tests.support.scenarios import SMALL, write_scenario

PRESETS = preset_names()


def resolve(preset, **settings):
    return resolve_platform({"preset": str(preset), **settings})


def write(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def leaves(table, prefix=""):
    for key, value in table.items():
        yield from leaves(value, f"{prefix}{key}.") if isinstance(value, dict) else [prefix + key]


@pytest.mark.parametrize("preset", PRESETS)
def test_every_value_of_a_preset_says_where_it_came_from(preset):
    table = tomllib.loads(platform_path(preset).read_text("utf-8"))
    variants = table.pop("when", {})
    for changes in variants.values():
        table = merged(table, changes)
    origins = table.pop("origins")
    keys = set(leaves(table)) - {"description", "reference_system"}
    covered = {(key, o) for key in keys for o in origins if f"{key}.".startswith(f"{o}.")}
    assert {key for key, _ in covered} == keys
    assert {origin for _, origin in covered} == set(origins)
    assert {text.partition(": ")[0] for text in origins.values()} <= {
        "measured",
        "vendor",
        "assumed",
    }


def test_only_measured_boards_claim_an_error():
    claims = {
        (preset, npu)
        for preset in PRESETS
        for npu in resolve(preset).npus
        if resolve(preset, npu=npu).measured_error_percent
    }
    assert claims == {
        ("alif-ensemble-e8", "ethos-u55-128"),
        ("alif-ensemble-e8", "ethos-u85-256"),
        ("alif-ensemble-he", "ethos-u55-128"),
        ("himax-we2", "ethos-u55-64"),
        ("nuvoton-m55m1", "ethos-u55-256"),
        ("nxp-imx93", "ethos-u65-256"),
        ("renesas-ra8p1", "ethos-u55-256"),
    }


def test_the_boards_match_their_measurements_as_the_manual_says(corpus):
    root = Path(__file__).parents[2]
    boards = runpy.run_path(str(root / "benchmarks" / "boards.py"))
    rows = list(boards["rows_of"](corpus))
    strong = [row for row in rows if row.is_strong]
    errors = [abs(row.error_percent) for row in strong]
    assert len(errors) >= 12 and median(errors) < 5 and max(errors) < 20
    assert all(row.is_in_range for row in strong)
    assert boards["board_table"](rows) in (root / "docs" / "accuracy.md").read_text("utf-8")
    assert boards["headline"](rows) in (root / "README.md").read_text("utf-8")


@pytest.mark.parametrize("mode", MEMORY_MODES)
@pytest.mark.parametrize("preset", PRESETS)
def test_a_memory_mode_is_either_possible_or_refused_with_the_reason(preset, mode):
    for npu in resolve(preset).npus:
        has_dram = any(each.kind == "dram" for each in resolve(preset, npu=npu).memories.values())
        if mode == "Dedicated_Sram" and not has_dram:
            with pytest.raises(BadInput, match=r"external RAM.* use Shared_Sram"):
                resolve(preset, npu=npu, memory_mode=mode)
            continue
        platform = resolve(preset, npu=npu, memory_mode=mode)
        arena = platform.memories[platform.memory_of(Area.ARENA)]
        assert arena.kind == ("dram" if mode == "Dedicated_Sram" else "sram")
        assert platform.spec.generation.writes_external or platform.port_of(Area.ARENA) == 0


def test_a_u55_can_keep_its_arena_in_external_ram_on_its_first_port(tmp_path):
    path = write_scenario(tmp_path / "s.toml", {"network": SMALL})
    usual, external = (
        Simulator(path, "renesas-ra8p1", memory_mode=mode).run()
        for mode in (None, "Dedicated_Sram")
    )
    assert external.passed
    assert external.crc32 == usual.crc32
    assert external.latency_ms > usual.latency_ms


@pytest.mark.parametrize(
    ("preset", "settings", "message"),
    [
        ("renesas-ra8p1", {"arena_in": "mram"}, "flash cannot be written"),
        ("renesas-ra8p1", {"weights_in": "psram"}, "choose from sram, mram, ospi, sdram"),
        ("nxp-imx93", {"npu": "ethos-u55-128", "arena_in": "dram"}, "can only read"),
    ],
)
def test_an_impossible_placement_is_explained(preset, settings, message):
    with pytest.raises(BadInput, match=message):
        resolve(preset, **settings)


@pytest.mark.parametrize(("name", "memory"), [("SoCMEM", "socmem"), ("SRAM", "socmem")])
def test_a_memory_is_chosen_by_name_in_any_case_or_by_kind(name, memory):
    assert resolve("infineon-psoc-edge", weights_in=name).memory_of(Area.CONSTANTS) == memory


def test_a_compiled_model_chooses_the_npu_and_a_mode_that_the_board_can_give():
    on_alif = resolve_platform({"preset": "alif-ensemble-he"}, "", "ethos-u85-256", True)
    assert (on_alif.npu, on_alif.npu_mhz, on_alif.host_mhz) == ("ethos-u85-256", 400, 160)
    assert on_alif.memory_mode == "Shared_Sram"
    assert resolve_platform({}, "", "ethos-u65-512", True).memory_mode == "Dedicated_Sram"
    assert resolve_platform({}, "", "ethos-u65-512", False).memory_mode == "Shared_Sram"
    assert resolve("corstone-320", npu="ethos-u55-128").memory_mode == "Shared_Sram"


def test_speeds_set_on_top_only_retime_while_a_file_recompiles(tmp_path):
    designed = resolve("himax-we2")
    faster = resolve("himax-we2", npu_mhz=100, memories={"flash": {"bytes_per_cycle": 4}})
    usual = vela_options(designed, designed.spec, designed)
    assert vela_options(faster, faster.spec, designed) == usual
    own = resolve(write(tmp_path / "p.toml", 'preset = "himax-we2"\nnpu_mhz = 100'))
    assert vela_options(own, own.spec, own) != usual


def test_a_file_wins_over_its_preset_even_for_one_npu(tmp_path):
    write(
        tmp_path / "parent.toml",
        'preset = "corstone-300"\n[when.Ethos-U65-512]\ncpu_mhz = 7\n[when.ethos-u65]\ncpu_mhz = 5',
    )
    child = write(tmp_path / "child.toml", 'preset = "parent.toml"\nnpu_mhz = 123')
    large, small = (resolve(child, npu=f"ethos-u65-{macs}") for macs in (512, 256))
    assert (large.name, large.npu_mhz, large.cpu_mhz, small.cpu_mhz) == ("child", 123, 7, 5)
    assert large.memories["ext"].kind == "dram"


def test_a_file_does_not_inherit_the_evidence_for_what_it_changes(tmp_path):
    changed = resolve(write(tmp_path / "a.toml", 'preset = "renesas-ra8p1"\nnpu_mhz = 100'))
    assert changed.measured_error_percent is None
    assert "npu_mhz" not in changed.origins
    same = resolve(write(tmp_path / "b.toml", 'preset = "renesas-ra8p1"\nuart_baud = 9600'))
    assert same.measured_error_percent


@pytest.mark.parametrize(
    "text",
    [
        *(
            f'preset = "corstone-300"\n{line}'
            for line in (
                "when = 3",
                "when.ethos-u65 = 3",
                "when.ethos-u66.npu_mhz = 3",
                'when.ethos-u55.npu = "ethos-u55-32"',
                "npu = 3",
                "npu = [1]",
                'npus = "ethos-u55-32"',
                "npus = [{}]",
                "memories = 3",
                "memories.sram = []",
                "origins = 3",
                "memory_mode = {}",
                "memory_modes = 3",
                "memory_modes.Shared_Sram = 3",
                "memory_modes.Shared_Sram = {}",
                "weights_in = 3",
            )
        ),
        "preset = 3",
        'preset = "odd.toml"',
        "npu_mhz = 3",
    ],
)
def test_an_odd_file_is_refused_by_name(tmp_path, text):
    with pytest.raises(BadInput, match=r"odd\.toml"):
        resolve(write(tmp_path / "odd.toml", text))


@pytest.mark.parametrize("preset", PRESETS)
def test_a_printed_preset_is_the_same_platform_and_warns_of_what_overrides_an_edit(
    cli, tmp_path, preset
):
    text = cli("platforms", preset).out
    assert resolve(write(tmp_path / f"{preset}.toml", text)) == resolve(preset)
    comments = "".join(line for line in text.splitlines() if line.startswith("#"))
    for key, warning in (("[when", "[when]"), ("vela =", "`vela`"), ("cap_beats =", "cap_beats")):
        assert key not in text or warning in comments


def test_written_toml_reads_back():
    table = {"a": 'q"\\\n\x7fé😀', "b": [1.5, True], "c d": {"e.f": 1e-7, "g": {"h": 2}}}
    assert tomllib.loads(toml_text(table)) == table
