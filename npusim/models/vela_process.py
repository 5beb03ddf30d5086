"""Vela's command line, with a debug database of only the tables that npusim reads.

The other tables have rows for every operation. For a stream of tens of thousands, writing them
takes almost as long as the compile. This file runs as a script with unbuffered output.
"""

import os
from types import SimpleNamespace
from typing import Any

_TABLES = "source", "optimised", "queue"


def main() -> None:
    from ethosu.vela import stats_writer, vela

    write: Any = getattr(stats_writer, "write_regor_db", None)  # a later Vela may not have it
    databases = []

    def write_fewer_tables(database: Any, *rest: Any) -> None:
        databases.append(database)
        tables = {name: table for name, table in database.tables.items() if name in _TABLES}
        write(SimpleNamespace(tables=tables), *rest)

    stats_writer.write_regor_db = write_fewer_tables
    status = vela.main()
    os._exit(status or 0)  # `databases` is never freed, which would be slow for a large one


if __name__ == "__main__":
    main()
