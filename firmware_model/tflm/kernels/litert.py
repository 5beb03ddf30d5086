"""Run operators with LiteRT's reference kernels, in a child process, since they can crash."""

import os
import re
import subprocess
import sys
import weakref
from contextlib import suppress
from dataclasses import replace
from itertools import count
from threading import Timer

import numpy as np

from firmware_model.runtime.model import Model, Subgraph
from firmware_model.runtime.node import Kernel, Node
from firmware_model.runtime.tensor import Tensor
from firmware_model.tflm.kernels import litert_worker
from firmware_model.tflm.kernels.rewrites import as_tflite_micro
from firmware_model.tflm.writer import write_tflite


class LiteRt:
    """The child starts when a kernel first runs, and ends with this object at the latest."""

    def __init__(self) -> None:
        self._child: _Child | None = None
        self._keys = count()

    def kernel(self, node: Node, timeout_seconds: float) -> Kernel:
        key = str(next(self._keys)).encode()
        arrays = dict(zip(node.operator.inputs, node.inputs, strict=True))
        tensors = {index: node.subgraph.tensors[index] for index in arrays if index >= 0}
        fed = [index for index, tensor in tensors.items() if tensor.data is None]
        # State goes there and back, so that it lives in our arena and `reset` reaches it.
        state = [index for index in fed if tensors[index].is_variable]
        written = [*node.outputs, *(arrays[index] for index in state)]

        def run() -> None:
            child = self._child = self._child or _Child()
            model = b"" if key in child.loaded else write_tflite(_alone(node, fed, state))
            request = [key, model, *(arrays[index].tobytes() for index in fed)]
            try:
                error, *results = child.exchange(request, timeout_seconds)
            except BaseException:  # also an interrupt, which leaves a reply half read
                self.close()
                raise
            if error:
                raise ValueError(_first_cause(error.decode()))
            child.loaded.add(key)
            for output, data in zip(written, results, strict=True):
                output[...] = np.frombuffer(data, output.dtype).reshape(output.shape)

        return run

    def close(self) -> None:
        if self._child:
            self._child.stop()
            self._child = None


class _Child:
    def __init__(self) -> None:
        self.loaded: set[bytes] = set()
        self._process = subprocess.Popen(
            # The child finds modules where we do, and not in the user's working directory.
            [sys.executable, "-P", "-m", litert_worker.__name__],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.stop = weakref.finalize(self, _stop, self._process)

    def exchange(self, request: list[bytes], timeout_seconds: float) -> list[bytes]:
        assert self._process.stdin and self._process.stdout
        watchdog = Timer(timeout_seconds, self._process.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            litert_worker.send(self._process.stdin, request)
            return litert_worker.receive(self._process.stdout)
        except (EOFError, OSError):
            raise ValueError("LiteRT's kernel crashed or did not finish") from None
        finally:
            watchdog.cancel()


def _stop(process: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError), process:  # closing a pipe flushes it, to a reader that has gone
        process.kill()


def _alone(node: Node, fed: list[int], state: list[int]) -> Model:
    """A model of this one operator, which takes the tensors `fed` and also returns `state`."""
    operator = node.operator
    used = sorted({*operator.inputs, *operator.outputs, *operator.intermediates} - {-1})
    numbers = {index: number for number, index in enumerate(used)} | {-1: -1}
    inputs, outputs, intermediates, model_inputs, model_state = (
        tuple(numbers[index] for index in indices)
        for indices in (operator.inputs, operator.outputs, operator.intermediates, fed, state)
    )
    tensors = tuple(_plain(node.subgraph.tensors[index]) for index in used)
    operator = replace(operator, inputs=inputs, outputs=outputs, intermediates=intermediates)
    alone = Subgraph(tensors, (operator,), model_inputs, outputs + model_state)
    return Model((as_tflite_micro(alone),))


def _plain(tensor: Tensor) -> Tensor:
    """The tensor as the reader completed it, with int4 widened and zero points filled in."""
    stated = tensor.quantization and replace(tensor.quantization, stores_zero_points=True)
    return replace(tensor, quantization=stated, stored_as="")


def _first_cause(error: str) -> str:
    """LiteRT's message, without its source location and the number of its only node."""
    return re.sub(r"^\S+:\d+ |\.?Node number.*", "", error.strip().splitlines()[0])[:200]
