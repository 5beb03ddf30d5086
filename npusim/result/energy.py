"""Energy, from the powers that the user gives. npusim has no figure of its own."""

from collections.abc import Iterator, Mapping

from npusim.config.platform import Platform
from npusim.findings import Finding, Kind, unchecked


def energy_uj(platform: Platform, npu_ms: float, cpu_ms: float, whole_ms: float) -> float | None:
    """Each unit adds what it draws beyond the idle power, for as long as it runs."""
    active = (platform.npu_active_mw, npu_ms), (platform.cpu_active_mw, cpu_ms)
    if all(power_mw is None for power_mw, _ in active):
        return None
    idle_mw = platform.idle_mw or 0
    added = ((power_mw - idle_mw) * ms for power_mw, ms in active if power_mw is not None)
    return idle_mw * whole_ms + sum(added)


def missing_powers(cores: Mapping[str, Platform], *, ever_idles: bool) -> Iterator[Finding]:
    unset = []
    for core, platform in cores.items():
        table = f"cores.{core}" if core else "platform"
        matters = {"npu_active_mw": platform.spec, "cpu_active_mw": True, "idle_mw": ever_idles}
        unset += [
            f"{table}.{key}" for key in matters if matters[key] and getattr(platform, key) is None
        ]
    missing = " and ".join(unset)
    if missing and any(energy_uj(each, 0, 0, 0) is not None for each in cores.values()):
        yield unchecked(Kind.ENERGY, f"the energy is too low, as it leaves out {missing}")
    elif missing and any(each.idle_mw is not None for each in cores.values()):
        yield unchecked(Kind.ENERGY, f"there is no energy without {missing}")
