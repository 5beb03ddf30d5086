"""Read, from Vela's debug database, which source operator each command comes from."""

from bisect import bisect_left
from collections.abc import Mapping
from functools import partial

from npusim.program.operations import Dma, Kernel
from npusim.program.stream import Program

# Each command stream maps the offset of a kernel command to its source operator's number and
# Vela's name for that operator's type. The number is negative if Vela does not give the source.
Origins = list[dict[int, tuple[int, str]]]


def command_origins(
    listed: Mapping[int, tuple[int, str]], program: Program
) -> dict[int, tuple[int, str]]:
    """Give each kernel of a stream its origin, or return nothing if `listed` is another stream's.

    Where one step takes several commands, as a transpose does on a U55, Vela lists only the last,
    which can be a DMA.
    """
    operations, ends = program.operations(), sorted(listed)
    kernels = {each.offset for each in operations if isinstance(each, Kernel)}
    copies = {each.offset for each in operations if isinstance(each, Dma)}
    if not ends or not listed.keys() <= kernels | copies or ends[-1] < max(kernels, default=0):
        return {}
    return {offset: listed[ends[bisect_left(ends, offset)]] for offset in sorted({*kernels, *ends})}


def debug_table(database: str, name: str) -> list[dict[str, str]]:
    """Vela's debug database holds CSV tables in XML, with names that are not escaped."""
    import csv
    import re

    found = re.search(rf"<table name=.{name}.>\s*<!\[CDATA\[\s*(.*?)\]\]>", database, re.DOTALL)
    return list(csv.DictReader(found[1].splitlines(), restval="")) if found else []


def read_origins(database: str) -> Origins:
    table = partial(debug_table, database)
    numbered = (row for row in table("source") if row["ext_key"])
    sources = {row["id"]: (int(row["ext_key"]), row["operator"]) for row in numbered}
    optimised = {
        row["id"]: sources.get(row["source_id"], (-1 - int(row["id"]), row["operator"]))
        for row in table("optimised")
    }
    streams: dict[int, dict[int, tuple[int, str]]] = {}
    for row in table("queue"):
        if origin := optimised.get(row["optimised_id"]):
            streams.setdefault(int(row["cmdstream_id"]), {})[int(row["offset"])] = origin
    return [streams[number] for number in sorted(streams)]
