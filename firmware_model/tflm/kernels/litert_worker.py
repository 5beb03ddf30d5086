"""The child process that runs LiteRT's reference kernels, and the messages that it speaks.

A request is an operator's key, its one-operator model (empty after the first time), and its
inputs. A reply is an error text (empty on success) and the outputs.
"""

import os
import signal
import struct
import sys
from collections.abc import Sequence
from queue import SimpleQueue
from threading import Thread
from typing import IO, Any

import numpy as np

_LENGTH = struct.Struct("<Q")


def send(stream: IO[bytes], parts: Sequence[bytes]) -> None:
    stream.write(_LENGTH.pack(len(parts)))
    for part in parts:
        stream.write(_LENGTH.pack(len(part)))
        stream.write(part)
    stream.flush()


def receive(stream: IO[bytes]) -> list[bytes]:
    def read(size: int) -> bytes:
        data = stream.read(size)
        if len(data) < size:
            raise EOFError
        return data

    def length() -> int:
        return int(_LENGTH.unpack(read(_LENGTH.size))[0])

    return [read(length()) for _ in range(length())]


class _Operator:
    def __init__(self, model: bytes) -> None:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        # The default resolver's XNNPACK kernels round differently.
        self._litert: Any = Interpreter(
            model_content=model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
        )
        self._inputs = self._litert.get_input_details()
        self._outputs = self._litert.get_output_details()
        self._litert.allocate_tensors()
        for stated, found in zip(self._outputs, self._litert.get_output_details(), strict=True):
            _check(stated, tuple(found["shape"].tolist()), found["dtype"])

    def run(self, inputs: Sequence[bytes]) -> list[bytes]:
        for tensor, data in zip(self._inputs, inputs, strict=True):
            array = np.frombuffer(data, tensor["dtype"]).reshape(tensor["shape"])
            self._litert.set_tensor(tensor["index"], array)
        self._litert.invoke()
        outputs = [self._litert.get_tensor(tensor["index"]) for tensor in self._outputs]
        for stated, array in zip(self._outputs, outputs, strict=True):
            _check(stated, array.shape, array.dtype)
        return [array.tobytes() for array in outputs]


def _check(stated: dict[str, Any], shape: tuple[int, ...], dtype: Any) -> None:
    if np.prod(stated["shape"]) != np.prod(shape) or stated["dtype"] != dtype:
        raise ValueError(
            f"it gives {np.dtype(dtype)} {list(shape)}, "
            f"but its output is {np.dtype(stated['dtype'])} {stated['shape'].tolist()}"
        )


def _listen(requests: "SimpleQueue[list[bytes]]") -> None:
    """End the process when the parent goes, even in the middle of a kernel."""
    try:
        while True:
            requests.put(receive(sys.stdin.buffer))
    finally:
        os._exit(0)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on
    # What native code prints must not mix with the replies.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    # On Windows a library cannot load while another thread waits on standard input.
    import ai_edge_litert.interpreter  # noqa: F401

    requests: SimpleQueue[list[bytes]] = SimpleQueue()
    Thread(target=_listen, args=(requests,), daemon=True).start()
    operators: dict[bytes, _Operator] = {}
    while True:
        key, model, *inputs = requests.get()
        try:
            if model:
                operators[key] = _Operator(model)
            send(replies, [b"", *operators[key].run(inputs)])
        except (ValueError, RuntimeError) as error:
            send(replies, [(str(error) or "it is not valid").encode(errors="replace")])


if __name__ == "__main__":
    main()
