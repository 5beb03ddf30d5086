"""What a model's resource variables should give back, from what was really put into them."""

import numpy as np

from firmware_model.runtime.model import Subgraph
from npusim.arrays import Array
from npusim.models.vela_faults import variable_names
from npusim.simulator.verification.reference import Values


def read_back(graph: Subgraph, values: Values, alone: Values) -> dict[int, Array]:
    """The result of each READ_VARIABLE. The reference `alone` gives the state at the start."""
    names = variable_names(graph)
    uses = [op for op in graph.operators if op.inputs and op.inputs[0] in names]
    last = {names[op.inputs[0]]: op.inputs[1] for op in uses if op.name == "ASSIGN_VARIABLE"}
    latest, reads = {}, {}
    for operator in uses:
        name = names[operator.inputs[0]]
        if operator.name == "ASSIGN_VARIABLE":
            latest[name] = operator.inputs[1]
        elif (
            operator.name == "READ_VARIABLE"
            and (stored := latest.get(name, last.get(name, -1))) in values
        ):
            start = alone[operator.outputs[0]]
            assigned = values[stored].reshape(start.shape)
            reads[operator.outputs[0]] = (
                assigned if name in latest else np.concatenate([start[:1], assigned[:-1]])
            )
    return reads
