"""The child process of `litert.py`: a whole model, once with each set of LiteRT's kernels."""

import os
import sys
from collections.abc import Sequence
from itertools import cycle

import numpy as np

from firmware_model.tflm.kernels.litert_worker import receive, send


def _last_outputs(model: bytes, resolver: str, inputs: Sequence[bytes]) -> list[bytes]:
    """`inputs` holds the tensors of one inference after another."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    litert = Interpreter(
        model_content=model, experimental_op_resolver_type=OpResolverType[resolver]
    )
    litert.allocate_tensors()
    tensors = litert.get_input_details()
    for tensor, data in zip(cycle(tensors), inputs):
        array = np.frombuffer(data, tensor["dtype"]).reshape(tensor["shape"])
        litert.set_tensor(tensor["index"], array)
        if tensor is tensors[-1]:
            litert.invoke()
    return [litert.get_tensor(tensor["index"]).tobytes() for tensor in litert.get_output_details()]


def main() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # native code prints there
    model, *resolvers = receive(sys.stdin.buffer)
    inputs = receive(sys.stdin.buffer)
    for resolver in resolvers:
        try:
            send(replies, _last_outputs(model, resolver.decode(), inputs))
        except (ValueError, RuntimeError):
            send(replies, [])


if __name__ == "__main__":
    main()
