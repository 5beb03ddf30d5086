"""Run models with LiteRT in a child process, since its kernels can crash.

A request names a set of kernels and a key, and holds a model and its inputs. The child keeps the
model and its state under the key, so a later request leaves the model empty. A reply is an error
text, which is empty on success, and the outputs. Only bytes travel, and nothing is pickled.
"""

import os
import signal
import subprocess
import sys
import weakref
from collections.abc import Sequence
from io import BytesIO
from queue import SimpleQueue
from threading import Thread, Timer
from typing import Any

import numpy as np


class Worker:
    """The parent's handle on a child. The child ends with this object at the latest."""

    def __init__(self) -> None:
        from multiprocessing.connection import Pipe

        self._connection, theirs = Pipe()
        with theirs:
            if sys.platform == "win32":
                handle = theirs.fileno()
                os.set_handle_inheritable(handle, True)
                info = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})
                passing: dict[str, Any] = {"stdin": subprocess.DEVNULL, "startupinfo": info}
            else:
                handle = 0
                passing: dict[str, Any] = {"stdin": theirs.fileno()}
            self._process = subprocess.Popen(
                # The child finds modules where we do, and not in the user's working directory.
                [sys.executable, "-P", "-m", __name__, str(handle)],
                env=os.environ
                | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                **passing,
            )
        self.stop = weakref.finalize(self, _stop, self._process, self._connection)

    def run(
        self, resolver: str, key: str, model: bytes, inputs: Sequence[bytes], timeout_seconds: float
    ) -> list[bytes]:
        """Return the outputs of one inference. `resolver` is the name of an OpResolverType.

        Raises ValueError if LiteRT refuses the model, and ChildProcessError if the child has gone.
        """
        watchdog = Timer(timeout_seconds, self._process.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            _send(self._connection, [resolver.encode(), key.encode(), model, *inputs])
            error, *outputs = _receive(self._connection)
        except (EOFError, OSError):
            raise ChildProcessError("LiteRT's kernel crashed or did not finish") from None
        finally:
            watchdog.cancel()
        if error:
            raise ValueError(error.decode())
        return outputs


def _stop(process: "subprocess.Popen[bytes]", connection: Any) -> None:
    with process, connection:
        process.kill()


def _send(connection: Any, parts: Sequence[bytes]) -> None:
    """Send the parts' sizes and then all of their bytes, which is quicker than a message each."""
    connection.send_bytes(b" ".join(b"%d" % len(part) for part in parts))
    connection.send_bytes(b"".join(parts))


def _receive(connection: Any) -> list[bytes]:
    sizes, body = connection.recv_bytes().split(), BytesIO(connection.recv_bytes())
    return [body.read(int(size)) for size in sizes]


class _Loaded:
    def __init__(self, model: bytes, resolver: str) -> None:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        self._litert: Any = Interpreter(
            model_content=model, experimental_op_resolver_type=OpResolverType[resolver]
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


def _listen(connection: Any, requests: "SimpleQueue[list[bytes]]") -> None:
    """End the process when the parent goes, even in the middle of a kernel."""
    try:
        while True:
            requests.put(_receive(connection))
    finally:
        os._exit(0)


def main() -> None:
    if sys.platform == "win32":
        from multiprocessing.connection import PipeConnection as Connection
    else:
        from multiprocessing.connection import Connection

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on
    connection = Connection(int(sys.argv[1]))
    requests: SimpleQueue[list[bytes]] = SimpleQueue()
    Thread(target=_listen, args=(connection, requests), daemon=True).start()
    loaded: dict[bytes, _Loaded] = {}
    while True:
        resolver, key, model, *inputs = requests.get()
        try:
            if model:
                loaded[key] = _Loaded(model, resolver.decode())
            _send(connection, [b"", *loaded[key].run(inputs)])
        except (ValueError, RuntimeError) as error:
            _send(connection, [(str(error) or "it is not valid").encode(errors="replace")])


if __name__ == "__main__":
    main()
