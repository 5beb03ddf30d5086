"""Zephyr's sample, and both sides of NXP's i.MX 93."""

from dataclasses import replace

from npusim.logs.rules import (
    ANYTHING,
    COUNT,
    END,
    END_OF_COUNT,
    NAME,
    NUMBER,
    Match,
    count,
    integers,
    judges_status,
    names_job,
    rule,
    sets,
)
from npusim.logs.state import Log
from npusim.logs.tensor_records import LoggedTensor
from npusim.logs.text import CUT

_MOST_JOBS = 1000
_ADDRESS = r"job=(?P<address>\w{1,20}+)"


def _sent(log: Log, match: Match) -> None:
    if len(log.job_names) > _MOST_JOBS:
        log.job_names.clear()
    log.job_names[match["address"]] = match["job"]


def _answered(log: Log, match: Match) -> None:
    if "status" in log.draft.marks:
        log.next_inference()
    judges_status("0")(log, match)
    log.draft.facts["job"] = log.job_names.get(match["address"])


def _ofm_size(log: Log, match: Match) -> None:
    log.draft.outputs.append(LoggedTensor(size_bytes=count(match)))


def _ofm_data(log: Log, match: Match) -> None:
    draft = log.draft
    if not draft.outputs or draft.outputs[-1].data:
        draft.outputs.append(LoggedTensor())
    tensor, text = draft.outputs[-1], match.string[match.end() :]
    if text.endswith(CUT):
        draft.awaited.add("the end of the line")
        return
    try:
        data = bytes.fromhex(text.replace("0x", ""))
    except ValueError:
        data = b""
    if not data or tensor.size_bytes not in (None, len(data)):
        draft.flaws.append(f"output {len(draft.outputs) - 1}: its data is garbled")
    else:
        draft.outputs[-1] = replace(tensor, size_bytes=len(data), data=data)


def _pmus(log: Log, match: Match) -> None:
    log.draft.pmu_counters = dict(enumerate(integers(match[1].split())))


RULES = (
    rule(
        None,
        "nference",
        rf"Sending inference\. {_ADDRESS}, name=(?P<job>{NAME})\s{{0,200}}+$",
        _sent,
    ),
    rule(
        "zephyr",
        "job response",
        rf"Received job response\. {_ADDRESS}, status=(?P<status>{NUMBER}){END_OF_COUNT}",
        _answered,
        marks="status",
        is_result=True,
    ),
    rule(
        "nxp",
        "nference",
        rf"Running inference job, name: (?P<job>{NAME}), type: ",
        names_job,
        marks="job",
        after=ANYTHING,
        awaits="job_end",
    ),
    rule(
        "nxp",
        "nference",
        "Inference status: (?P<status>ok|success|failed|error|running|rejected|abort(?:ed|ing))",
        judges_status("ok", "success"),
        marks="reply job_end",
        after="reply",
        is_result=True,
    ),
    rule("nxp", "OFM ", rf"OFM size: {COUNT}{END}", _ofm_size),
    rule("nxp", "OFM ", "OFM data: ", _ofm_data, is_result=True),
    rule("nxp", "PMUs : ", rf"PMUs : \[((?>(?: {NUMBER}){{1,8}})) \]", _pmus),
    rule("nxp", "Cycle counter", rf"Cycle counter: {COUNT}{END}", sets("npu_total_cycles")),
)
