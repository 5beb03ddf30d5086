"""What LiteRT gives for the uncompiled model. It can crash, so it runs in a child process."""

import io
import os
import subprocess
import sys
from contextlib import suppress

import numpy as np

from firmware_model.tflm.kernels.litert_worker import receive, send
from npusim.studies.crosscheck.twin import Turn, Twin, Values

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
    """By the name of the kernels, for each set of them that can run the model."""
    earlier = turn.earlier if twin.keeps_state else ()
    if not can_run(twin) or earlier is None:
        return {}
    request, found = io.BytesIO(), {}
    send(request, [twin.workload.file.data, *(name.encode() for name in _KERNELS)])
    send(request, [data for inputs in (*earlier, turn.inputs) for data in inputs.data])
    replies = io.BytesIO(_ask_child(request.getvalue()))
    with suppress(EOFError):  # it crashed after those that it answered for
        for kernels in _KERNELS.values():
            reply = receive(replies)
            if list(map(len, reply)) == list(map(len, turn.outputs.data)):
                pairs = zip(reply, turn.outputs.arrays, strict=True)
                arrays = [np.frombuffer(raw, like.dtype).reshape(like.shape) for raw, like in pairs]
                found[kernels] = Values(arrays)
    return found


def _ask_child(request: bytes) -> bytes:
    try:
        return subprocess.run(
            # The child finds modules where we do, and not in the user's working directory.
            [sys.executable, "-P", "-m", f"{__package__}.litert_child"],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            input=request,
            capture_output=True,
            timeout=_PATIENCE_SECONDS,
        ).stdout
    except subprocess.TimeoutExpired:
        return b""
