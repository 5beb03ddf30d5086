import re

import pytest

from npusim import Simulator
from npusim.arch.areas import Area
from npusim.config.limits import Limits
from npusim.config.platform_files import resolve_platform
from npusim.config.vela_ini import bundled_ini, split_ini_name
from npusim.errors import BadInput
from npusim.models.vela import compile_model
from npusim.models.vela_config import VelaOptions, sram_budget_kib, vela_options
from tests.support.scenarios import LARGE, SMALL, write_scenario

INI = """\
[System_Config.Base]
core_clock=200e6
axi0_port=Sram
axi1_port=OffChipFlash
OffChipFlash_clock_scale=0.25
OffChipFlash_read_latency=70
[System_Config.Fast]
inherit=System_Config.Base
core_clock=400e6
[Memory_Mode.Small]
const_mem_area=Axi1
arena_cache_size=65536
[Memory_Mode.Apart]
const_mem_area=Axi1
arena_mem_area=Axi1
"""


def resolve(preset, **settings):
    return resolve_platform({"preset": str(preset), **settings})


@pytest.fixture
def ini(tmp_path):
    (tmp_path / "board.ini").write_text(INI)
    return tmp_path / "board.ini"


def systems(path):
    return re.findall(r"\[System_Config\.(\w+)\]", path.read_text("utf-8"))


def test_a_section_inherits_and_takes_velas_defaults(ini):
    platform = resolve(f"{ini}:Fast")
    flash, sram = (platform.memories[platform.memory_of(a)] for a in (Area.CONSTANTS, Area.ARENA))
    assert (platform.npu, platform.npu_mhz, sram_budget_kib(platform)) == ("ethos-u55-256", 400, 64)
    assert (flash.bytes_per_cycle, flash.read_latency_cycles, flash.max_reads) == (2, 70, 0)
    assert (sram.bytes_per_cycle, sram.read_latency_cycles) == (8, 0)
    wider = resolve(f"{ini}:Fast", npu="ethos-u65-256")
    assert wider.memories["offchipflash"].bytes_per_cycle == 4


def test_a_u85_gets_only_the_ports_that_the_ini_uses():
    platform = resolve("Arm/vela.ini:Ethos_U85_SYS_DRAM_Mid", npu="ethos-u85-2048")
    assert platform.memories["sram"].bytes_per_cycle * platform.spec.ports[0] == 32
    assert platform.memories["dram"].bytes_per_cycle * platform.spec.ports[1] == 12


@pytest.mark.parametrize("suffix", ["System_Config.Fast", "fast:small", "Fast:Memory_Mode.Small"])
def test_sections_are_named_in_any_usual_way(ini, suffix):
    assert resolve(f"{ini}:{suffix}") == resolve(f"{ini}:Fast")


def test_a_drive_letter_is_not_a_section():
    assert split_ini_name(r"C:\a\Vela.INI:Sys:Mode") == (r"C:\a\Vela.INI", "Sys", "Mode")
    assert split_ini_name(r"C:\a\vela.ini") == (r"C:\a\vela.ini", "", "")
    assert split_ini_name(r"C:\a.ini\board.toml") is None


def test_the_only_system_needs_no_name_however_the_file_was_saved(ini):
    text = INI.replace("System_Config.Fast", "Other").replace("=", " = ").upper()
    ini.write_text(text.replace("\n", " ; remark\r\n  "), encoding="utf-8-sig", newline="")
    assert resolve(ini).npu_mhz == 200


@pytest.mark.parametrize(
    ("old", "new", "suffix", "message"),
    [
        ("", "", "", "it has Base, Fast"),
        ("", "", ":Slow", "choose from Base, Fast"),
        ("", "", ":Fast:Large", "choose from Small, Apart"),
        ("", "", ":Fast:Apart", "arena must be in Sram or Dram"),
        ("=System_Config.Base", "=System_Config.Fast", ":Fast", "without end"),
        ("=System_Config.Base", "=Base", ":Fast", "inherits 'Base'"),
        ("=0.25", "=0,25", ":Fast", "clock_scale is '0,25'"),
        ("=0.25", "=nan", ":Fast", "clock_scale is 'nan'"),
        ("=OffChipFlash", "=Mram", ":Fast", "axi1_port is 'Mram'"),
        ("core_clock=200e6", "", ":Base", "core_clock"),
        ("[System_Config.Base]", "", "", "not a Vela ini"),
    ],
)
def test_a_fault_is_named(ini, old, new, suffix, message):
    ini.write_text(INI.replace(old, new))
    with pytest.raises(BadInput, match=message):
        resolve(f"{ini}{suffix}")


def test_a_scenario_names_an_ini_beside_it_and_the_option_one_of_its_modes(cli, tmp_path):
    (tmp_path / "arm.ini").write_bytes(bundled_ini().read_bytes())
    platform = {"preset": "arm.ini:Ethos_U65_High_End"}
    path = write_scenario(tmp_path / "s.toml", {"network": SMALL}, platform=platform)
    assert sram_budget_kib(Simulator(path).platform) == 384
    chosen = Simulator(path, memory_mode="Dedicated_Sram_512KB").platform
    assert (chosen.memory_mode, sram_budget_kib(chosen)) == ("Dedicated_Sram", 512)
    assert "Dedicated_Sram_256KB" in cli("run", path, "--memory-mode", "Large").err


def test_a_printed_ini_is_the_same_platform(cli, tmp_path):
    name = "Arm/vela.ini:Ethos_U65_Mid_End:Dedicated_Sram_256KB"
    (tmp_path / "p.toml").write_text(cli("platforms", name).out)
    printed = resolve(tmp_path / "p.toml").model_dump(exclude={"npus"})
    assert printed == resolve(name).model_dump(exclude={"npus"})


def test_every_system_of_velas_own_ini_is_read():
    for name in systems(bundled_ini()):
        assert name.lower().startswith(
            resolve(f"Arm/vela.ini:{name}").spec.generation.name.replace("-", "_")
        )


def test_every_vendors_system_runs_a_model(corpus):
    model = corpus / "timing/models/kws_ref_model__u55-256-ra8p1__vela4.2.0.tflite"
    names = [f"{path}:{name}" for path in corpus.glob("timing/vela/*") for name in systems(path)]
    assert len(names) > 20
    assert all(Simulator(model, name).estimate().passed for name in names)


def compiled_both_ways(source, platform, ini, system, mode):
    arguments = ("--accelerator-config", platform.npu, "--system-config", system)
    theirs = VelaOptions((*arguments, "--memory-mode", mode), ini.read_text("utf-8"))
    ours = vela_options(platform, platform.spec, platform)
    return [compile_model(source, "tflite", each, Limits()).tflite for each in (ours, theirs)]


@pytest.mark.parametrize(
    ("system", "mode"),
    [("Ethos_U55_Deep_Embedded", "Sram_Only"), ("Ethos_U85_SYS_DRAM_Low", "Dedicated_Sram_256KB")],
)
def test_a_model_is_compiled_as_vela_compiles_it_with_the_ini(tmp_path, system, mode):
    path = write_scenario(tmp_path / "s.toml", {"network": LARGE})
    source = Simulator(path, npu="none").workloads[0].binary
    platform = resolve(f"Arm/vela.ini:{system}:{mode}")
    ours, theirs = compiled_both_ways(source, platform, bundled_ini(), system, mode)
    assert ours == theirs


@pytest.mark.parametrize(
    ("preset", "npu", "system"),
    [
        ("corstone-300", "ethos-u55-128", "Ethos_U55_High_End_Embedded"),
        ("corstone-310", "ethos-u55-256", "Ethos_U55_High_End_Embedded"),
        ("corstone-315", "ethos-u65-512", "Ethos_U65_High_End"),
        ("corstone-320", "ethos-u85-256", "Ethos_U85_SYS_DRAM_Low"),
        ("corstone-320", "ethos-u85-1024", "Ethos_U85_SYS_DRAM_Mid_1024"),
    ],
)
def test_the_corstones_compile_as_the_evaluation_kit_does(corpus, preset, npu, system):
    source = (corpus / "source/mlzoo_kws_micronet_m/model.tflite").read_bytes()
    platform, ini = resolve(preset, npu=npu), corpus / "timing/vela/mlek_default_vela.ini"
    ours, theirs = compiled_both_ways(source, platform, ini, system, platform.memory_mode)
    assert ours == theirs


@pytest.mark.parametrize(
    ("key", "typed"),
    [
        ("OffChipFlash_clock_scale", "OffChipFlash_clockscale"),
        ("OffChipFlash_read_latency", "Flash_read_latency"),
        ("arena_cache_size", "arena_cache_sz"),
    ],
)
def test_a_misspelt_key_is_refused_and_an_unrelated_one_is_not(ini, key, typed):
    ini.write_text(INI.replace(key, f"vendor_revision=2\nDram_clock_scale=1\n{key}"))
    assert resolve(f"{ini}:Fast").npu_mhz == 400
    ini.write_text(INI.replace(key, typed))
    with pytest.raises(BadInput, match=f"did you mean '{key}'"):
        resolve(f"{ini}:Fast")


def test_without_an_npu_the_weights_are_still_in_flash(ini):
    assert resolve(f"{ini}:Fast", npu="none").memory_of(Area.CONSTANTS) == "offchipflash"


BASE = """\
[System_Config.Ethos_U55_Base]
core_clock=500e6
axi0_port=Sram
axi1_port=OffChipFlash
Sram_clock_scale=1.0
"""
BOARD, INHERIT = "[System_Config.Ethos_U55_Board]\n", "inherit=System_Config.Ethos_U55_Base\n"
SLOW = "OffChipFlash_clock_scale=0.02\n"
PARENT_MODE = "[Memory_Mode.P]\nconst_mem_area=Axi1\narena_mem_area=Axi0\ncache_mem_area=Axi0\n"
MODE = "[Memory_Mode.M]\n{}inherit=Memory_Mode.P\n"
MODES = PARENT_MODE + MODE.format("")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = write_scenario(tmp_path_factory.mktemp("source") / "s.toml", {"network": LARGE})
    return Simulator(path, npu="none").workloads[0].binary


def built_by_vela(source, ini):
    choices = "--accelerator-config ethos-u55-256 --system-config Ethos_U55_Board --memory-mode M"
    options = VelaOptions(tuple(choices.split()), ini.read_text("utf-8"))
    return compile_model(source, "tflite", options, Limits()).tflite


def test_keys_above_an_inherit_line_are_timed_but_not_compiled_for(source, ini):
    binaries, parent = set(), BASE + "OffChipFlash_read_latency=64\n"
    for lines, mode_lines, ignored in (
        (INHERIT + SLOW, "", []),
        (SLOW + INHERIT, "", ["offchipflash_clock_scale"]),
        (INHERIT + SLOW, "const_mem_area=Axi0\narena_cache_size=8192\n", ["const_mem_area"]),
    ):
        ini.write_text(parent + BOARD + lines + PARENT_MODE + MODE.format(mode_lines))
        platform = resolve(f"{ini}:Ethos_U55_Board:M")
        ours, theirs = compiled_both_ways(source, platform, ini, "Ethos_U55_Board", "M")
        assert ours == theirs
        assert platform.memories["offchipflash"].bytes_per_cycle == 0.02 * 8
        assert re.findall(r"sets (\w+) above", " ".join(platform.remarks)) == ignored
        binaries.add(ours)
    assert len(binaries) == 3


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (BOARD + INHERIT + SLOW + BASE + MODES, r"move \[System_Config.Ethos_U55_Base\] above"),
        (BASE + BOARD + INHERIT + SLOW + MODE.format("") + PARENT_MODE, r"move \[Memory_Mode.P\]"),
        (BASE + BOARD + SLOW + INHERIT + MODES, "put that line first"),
    ],
)
def test_an_order_on_which_vela_stops_is_refused(source, ini, text, advice):
    ini.write_text(text)
    with pytest.raises(BadInput, match="memory not configured"):
        built_by_vela(source, ini)
    with pytest.raises(BadInput, match=advice):
        resolve(f"{ini}:Ethos_U55_Board")
