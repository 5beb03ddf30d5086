"""Run a graph on Arm's TOSA reference model, in a child process, since native code can crash.

The two processes share a temporary folder, and nothing in it is pickled.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from firmware_model.runtime.model import Subgraph
from npusim.arrays import Array
from npusim.config.limits import Limits
from npusim.errors import BadInput, KernelFailed, Unfinished, Unsupported
from npusim.models.containers.tosa import with_outputs

_MODULES = "tosa_tools.tosa_reference_model", "tosa_reference_model"  # the second is the older name
_REFUSED = 77  # the child's exit status if the graph stops, for which the inputs may be to blame
_CHATTER = "WARNING", "INFO", "An error occurred"


class Expected(NamedTuple):
    outputs: dict[int, Array]  # by the tensor's number; the first axis is the run
    digests: dict[int, bytes]  # of the other tensors that were asked for, over all the runs


def require_reference() -> None:
    if not any(find_spec(name.partition(".")[0]) for name in _MODULES):
        raise Unsupported("the TOSA reference model is not installed; pip install 'npusim[tosa]'")


def run_reference(
    data: bytes,
    graph: Subgraph,
    inner: Sequence[int],
    runs: Sequence[Sequence[Array]],
    limits: Limits,
) -> Expected:
    """`inner` are the tensors, other than outputs, whose digests are wanted."""
    require_reference()
    outputs = list(dict.fromkeys(graph.outputs))
    names = [graph.tensors[index].name for index in (*outputs, *inner)]
    try:
        with tempfile.TemporaryDirectory(prefix="npusim-") as name:
            folder = Path(name)
            (folder / "graph.tosa").write_bytes(with_outputs(data, names))
            np.savez(folder / "inputs.npz", *map(np.stack, zip(*runs, strict=True)))
            _run_child(folder, len(runs), len(outputs), limits)
            results = [(folder / str(number)).read_bytes() for number in range(len(names))]
    except subprocess.TimeoutExpired:
        what = "the seconds that the TOSA reference model took"
        raise limits.exceeded("compile_seconds", what) from None
    except OSError as error:
        raise Unfinished(f"the TOSA reference model could not be run: {error.strerror}") from None
    arrays = {}
    for index, result in zip(outputs, results, strict=False):
        tensor = graph.tensors[index]
        if len(result) != len(runs) * tensor.size_bytes:
            raise BadInput(f"the TOSA reference model gives {tensor.name!r:.60} another size")
        arrays[index] = np.frombuffer(result, tensor.dtype).reshape(len(runs), *tensor.shape)
    return Expected(arrays, dict(zip(inner, results[len(outputs) :], strict=True)))


def _run_child(folder: Path, runs: int, outputs: int, limits: Limits) -> None:
    child = subprocess.run(
        # The child finds modules where we do.
        [sys.executable, "-P", "-W", "ignore", "-m", __name__, str(runs), str(outputs)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(str(Path(p).absolute()) for p in sys.path)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=limits.compile_seconds,
    )
    if not child.returncode:
        return
    lines = [line.strip() for line in (child.stdout + child.stderr).splitlines()]
    reasons = [line for line in lines if line and not line.startswith(_CHATTER)]
    reason = f"{reasons[-1]:.200}" if reasons else "it gave no reason"
    if child.returncode == _REFUSED:
        raise KernelFailed(f"the TOSA reference model refuses the graph or its inputs: {reason}")
    raise BadInput(f"the TOSA reference model could not run it: {reason}")


def main(runs: int, outputs: int) -> int:
    """Write a file for each of the graph's outputs: the values of the first few, or a digest."""
    from importlib import import_module

    model = import_module(_MODULES[0] if find_spec("tosa_tools") else _MODULES[1])
    graph, inputs = Path("graph.tosa").read_bytes(), list(np.load("inputs.npz").values())
    digests: dict[int, Any] = {}
    for run in range(runs):
        results, status = model.run(graph, [np.array(each[run]) for each in inputs])
        if status != model.GraphStatus.TOSA_VALID:
            return _REFUSED
        for number, result in enumerate(results):
            if number < outputs:
                with Path(str(number)).open("ab") as file:
                    file.write(result.tobytes())
            else:
                digests.setdefault(number, sha256()).update(result.tobytes())
    for number, digest in digests.items():
        Path(str(number)).write_bytes(digest.digest())
    return 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
