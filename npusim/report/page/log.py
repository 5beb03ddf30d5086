"""The firmware's log, as a page shows it."""

from npusim.report.cells import plain

_KEPT = 100_000  # characters, from each end of a long log


def log_text(uart: str) -> str:
    if (left_out := len(uart) - 2 * _KEPT) > 0:
        gap = f"\n[{left_out:,} characters are left out here; --uart writes them all]\n"
        uart = uart[:_KEPT] + gap + uart[-_KEPT:]
    return plain(uart.replace("\r", "").expandtabs())
