"""Energy, from the powers that the user gives. npusim has no figure of its own."""

from collections.abc import Iterator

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


def missing_powers(platform: Platform, *, ever_idles: bool) -> Iterator[Finding]:
    keys = ["npu_active_mw"] * bool(platform.spec) + ["cpu_active_mw"] + ["idle_mw"] * ever_idles
    missing = " and ".join(f"platform.{key}" for key in keys if getattr(platform, key) is None)
    if missing and energy_uj(platform, 0, 0, 0) is not None:
        yield unchecked(Kind.ENERGY, f"the energy is too low, as it leaves out {missing}")
    elif missing and platform.idle_mw is not None:
        yield unchecked(Kind.ENERGY, f"there is no energy without {missing}")
