"""What LiteRT gives for the uncompiled model. It can crash, so it runs in a child process."""

from contextlib import suppress
from time import monotonic

import numpy as np

from firmware_model.tflm.kernels.litert_worker import Worker
from npusim.studies.crosscheck.twin import Twin
from npusim.studies.crosscheck.values import Turn, Values

_PATIENCE_SECONDS = 120
_KERNELS = {  # by OpResolverType
    "BUILTIN_REF": "reference kernels",
    "BUILTIN_WITHOUT_DEFAULT_DELEGATES": "optimised kernels",
    "AUTO": "default XNNPACK kernels",
}


def can_run(twin: Twin) -> bool:
    file = twin.workload.file
    return file.kind == "tflite" and file.model is not None and not file.model.npu_operators


def outputs_of(twin: Twin, turn: Turn) -> dict[str, Values]:
    """Return the outputs from each set of kernels that can run the model, by the set's name."""
    earlier = twin.history(turn)
    if not can_run(twin) or earlier is None:
        return {}
    worker, deadline, found = Worker(), monotonic() + _PATIENCE_SECONDS, {}
    for resolver, kernels in _KERNELS.items():
        with suppress(ValueError, ChildProcessError):
            for number, inputs in enumerate((*earlier, turn.inputs)):
                model = b"" if number else twin.workload.file.data
                reply = worker.run(resolver, "model", model, inputs.data, deadline - monotonic())
            if list(map(len, reply)) == list(map(len, turn.outputs.data)):
                pairs = zip(reply, turn.outputs.arrays, strict=True)
                arrays = [np.frombuffer(raw, like.dtype).reshape(like.shape) for raw, like in pairs]
                found[kernels] = Values(arrays)
    worker.stop()
    return found
