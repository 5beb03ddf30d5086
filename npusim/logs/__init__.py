"""Read a board's log into one record per inference. `records.py` says what a record holds."""

from npusim.logs.reader import read_log
from npusim.logs.records import (
    Capture,
    Fault,
    FaultKind,
    Gap,
    LoggedInference,
    LoggedNpu,
    LoggedOperator,
    LoggedScore,
    LoggedTensor,
    Pool,
    Runtime,
    ScoreUnit,
    Stage,
    Verdict,
    VerdictKind,
)
from npusim.logs.sources import Ending, read_file, read_serial, read_stdin

__all__ = [
    "Capture",
    "Ending",
    "Fault",
    "FaultKind",
    "Gap",
    "LoggedInference",
    "LoggedNpu",
    "LoggedOperator",
    "LoggedScore",
    "LoggedTensor",
    "Pool",
    "Runtime",
    "ScoreUnit",
    "Stage",
    "Verdict",
    "VerdictKind",
    "read_file",
    "read_log",
    "read_serial",
    "read_stdin",
]
