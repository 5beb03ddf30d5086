"""Names, sizes, shapes and times, as every report writes them."""

from collections import Counter
from collections.abc import Iterable, Sequence

from npusim.findings import Finding, Severity


def names_of(findings: Iterable[Finding], severity: Severity) -> str:
    return ", ".join(dict.fromkeys(each.name for each in findings if each.severity is severity))


def shortened(name: str, width: int) -> str:
    """Keep the end of a layer's first name. Converters join fused layers' names with ";"."""
    name = name.split(";")[0]
    return name if len(name) <= width else f"...{name[3 - width :]}"


def told_apart(names: Sequence[str], width: int) -> list[str]:
    """Shorten names. Those that would then look alike end at their rarest part instead.

    Such names are paths like "net/block_3/depthwise/Relu6", which differ only in the middle.
    """
    paths = [name.split(";")[0].split("/") for name in names]
    uses = Counter(part for path in paths for part in set(path))
    alike = Counter(shortened(name, width) for name in set(names))

    def telling(name: str, path: list[str]) -> str:
        if alike[shortened(name, width)] > 1 and len("/".join(path)) > width:
            rarest = min(reversed(range(len(path))), key=lambda place: uses[path[place]])
            name = "/".join(path[: rarest + 1])
        return shortened(name, width)

    return list(map(telling, names, paths))


def size_text(size_bytes: int) -> str:
    if size_bytes < 1024:
        return f"{size_bytes} B"
    if size_bytes < 10 << 20:
        return f"{size_bytes / 1024:,.1f} KiB"
    return f"{size_bytes / (1 << 20):,.1f} MiB"


def shape_text(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.0f}%"


def milliseconds(time_ms: float) -> str:
    return f"{time_ms:,.3f}" if time_ms >= 0.1 or not time_ms else f"{time_ms:.4f}"
