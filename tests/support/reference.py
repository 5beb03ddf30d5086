"""TFLite Micro itself, in a child process, because it aborts on some models."""

import atexit
import importlib.util
import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import cache

import numpy as np
import pytest

from firmware_model.tflm.flatbuffer import read_tflite


class ReferenceFailed(Exception):
    """TFLite Micro refused the model, or died on it."""


def run_tflm(model_bytes, inputs):
    """The outputs of one inference. Skips the test if the wheel is not installed."""
    return run_tflm_many(model_bytes, [inputs])[0]


def run_tflm_many(model_bytes, runs):
    """The outputs for each list of inputs in turn, on one interpreter that keeps its state."""
    _require_wheel()
    model = read_tflite(model_bytes)
    tensors = [tensor for graph in model.subgraphs for tensor in graph.tensors]
    # Kernels ask for scratch buffers of up to eight bytes for each element.
    arena_bytes = (1 << 20) + 8 * sum(tensor.size_bytes + 64 for tensor in tensors)
    try:
        return _child().submit(_run, model_bytes, runs, len(model.outputs), arena_bytes).result()
    except BrokenProcessPool:
        _child.cache_clear()
        raise ReferenceFailed("TFLite Micro aborted") from None
    except (RuntimeError, ValueError) as error:
        raise ReferenceFailed(str(error)) from None


@cache
def _child():
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    atexit.register(pool.shutdown)
    return pool


def _run(model_bytes, runs, output_count, arena_bytes):
    from tflite_micro.python.tflite_micro import runtime

    interpreter = runtime.Interpreter.from_bytes(model_bytes, arena_size=arena_bytes)
    results = []
    for inputs in runs:
        for number, values in enumerate(inputs):
            shape = interpreter.get_input_details(number)["shape"]
            interpreter.set_input(np.ascontiguousarray(values).reshape(shape), number)
        interpreter.invoke()
        results.append([interpreter.get_output(number).copy() for number in range(output_count)])
    return results


def try_tflm(model_bytes, inputs):
    """The outputs, or None if TFLite Micro refuses the model or dies on it."""
    _require_wheel()
    return _child().submit(_forked, _micro, model_bytes, inputs).result()


def try_litert(model_bytes, inputs):
    """The same from LiteRT's reference kernels."""
    return _child().submit(_forked, _litert, model_bytes, inputs).result()


def _require_wheel():
    if importlib.util.find_spec("tflite_micro") is None:
        pytest.skip("needs the tflite-micro wheel")


def _forked(function, *arguments):
    """Each model gets a process of its own, since a kernel may write over any memory."""
    # The child inherits these, which makes it quick to start.
    for module in ("tflite_micro.python.tflite_micro.runtime", "ai_edge_litert.interpreter"):
        importlib.import_module(module)
    receiver, sender = multiprocessing.Pipe(duplex=False)
    if not (child := os.fork()):
        try:
            signal.alarm(10)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            sender.send(function(*arguments))
        finally:
            os._exit(0)
    sender.close()
    try:
        with receiver, suppress(EOFError):
            return receiver.recv()
    finally:
        os.waitpid(child, 0)


def _micro(model_bytes, inputs):
    return _run(model_bytes, [inputs], len(read_tflite(model_bytes).outputs), 1 << 20)[0]


def _litert(model_bytes, inputs):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    reference = OpResolverType.BUILTIN_REF
    interpreter = Interpreter(model_content=model_bytes, experimental_op_resolver_type=reference)
    interpreter.allocate_tensors()
    for details, values in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], values)
    interpreter.invoke()
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]
