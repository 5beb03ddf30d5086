"""Read a board's log into one record per inference. `records.py` says what a record holds."""

from npusim.logs.fault_records import Fault, FaultKind, Pool, Stage
from npusim.logs.reader import read_log
from npusim.logs.records import (
    Capture,
    Gap,
    LoggedInference,
    LoggedNpu,
    LoggedOperator,
    Runtime,
    Verdict,
    VerdictKind,
)
from npusim.logs.sources import Ending, read_file, read_serial, read_stdin
from npusim.logs.tensor_records import LoggedScore, LoggedTensor, ScoreUnit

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
