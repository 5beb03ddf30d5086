"""Faults in where Vela has put a model's tensors, which make its outputs wrong."""

from firmware_model.runtime.arena import misplaced_state, plan_arena
from npusim.findings import Finding, Kind, note, verdict
from npusim.models.workload import Workload
from npusim.simulator.findings.wording import quoted


def check_plan(workload: Workload) -> list[Finding]:
    model, source = workload.model, workload.file.model
    findings = [note(Kind.COMPILER, workload.note)] if workload.note else []
    if len(model.subgraphs) > 1 and plan_arena(model).repaired:
        detail = (
            "Vela planned a subgraph over tensors that its caller still needs, so a board gives "
            "wrong outputs. The simulation moves the subgraph"
        )
        fix = "convert the model without IF, WHILE and CALL_ONCE"
        findings.append(verdict(Kind.PLAN, False, detail, fix))
    if names := misplaced_state(model):
        detail = (
            f"Vela initialises {quoted(names[0])} in one place and reads it from another, so the "
            "outputs are wrong, here as on a board"
        )
        findings.append(verdict(Kind.STATE, False, detail, "compile it in another memory mode"))
    for before, after in zip(source.outputs if source else (), model.outputs, strict=False):
        if before.data is not None and after.data is None:
            detail = (
                f"output {quoted(after.name)} is a constant, and Vela drops its values: here and "
                "on a board it holds whatever is in the arena"
            )
            findings.append(verdict(Kind.MISCOMPILE, False, detail, "remove that output"))
    return findings
