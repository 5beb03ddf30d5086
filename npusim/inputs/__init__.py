"""Turn what a user gives as an input or an expected output into arrays that fit the tensors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from firmware_model.runtime.tensor import Tensor
from npusim.config.limits import Limits
from npusim.errors import BadInput, blaming
from npusim.inputs.fit import Input, fit, fit_array
from npusim.inputs.formats import Role, Wanted, read_file
from npusim.inputs.generators import generate, is_generator

__all__ = [
    "Input",
    "Source",
    "fit_array",
    "is_generator",
    "load_expected",
    "load_inputs",
    "sets_of",
]

Source = str | Path | NDArray[Any] | bytes

_DEFAULT = "random:0"


def load_inputs(
    sources: Sequence[Source], tensors: Sequence[Tensor], base_dir: Path, limits: Limits
) -> list[Input]:
    """One source for each tensor; or one generator, `.npz` or C header for all; or none."""
    if len(sources):
        return _load(sources, tensors, "input", base_dir, limits)
    defaults = _load([_DEFAULT] * len(tensors), tensors, "input", base_dir, limits)
    return [Input(default.array, f"{_DEFAULT}, as no input was given") for default in defaults]


def load_expected(
    sources: Sequence[Source], tensors: Sequence[Tensor], base_dir: Path, limits: Limits
) -> list[Input]:
    return _load(sources, tensors, "output", base_dir, limits) if len(sources) else []


def sets_of(
    sources: Sequence[Source], tensors: Sequence[Tensor], role: Role, base_dir: Path, limits: Limits
) -> list[Sequence[Source]]:
    """The sources of each inference: one for each tensor, or one file that holds them all."""

    def holds_all(source: Source) -> bool:
        try:
            _load([source], tensors, role, base_dir, limits)
        except BadInput:
            return False
        return True

    each, files = len(tensors), (source for source in sources if not is_generator(source))
    if each <= 1 or len(sources) == 1 or any(map(holds_all, files)):
        return [[source] for source in sources]
    if len(sources) % each:
        raise BadInput(
            f"{len(sources)} {role}s are given, but an inference has {each}; give one for each "
            "tensor or one file that holds them all, and such a set for each inference"
        )
    return [sources[start : start + each] for start in range(0, len(sources), each)]


def _load(
    sources: Sequence[Source], tensors: Sequence[Tensor], role: Role, base_dir: Path, limits: Limits
) -> list[Input]:
    if sum(tensor.size_bytes for tensor in tensors) > limits.memory_bytes:
        raise limits.exceeded("memory_mib", f"the model's {role}s")
    everything = Wanted(tensors, range(len(tensors)), role)
    if len(sources) == 1 and tensors:
        requests = [everything]
    elif len(sources) == len(tensors):
        requests = [Wanted(tensors, [index], role) for index in range(len(tensors))]
    else:
        raise BadInput(everything.wrong_count(len(sources)))
    return [
        loaded
        for source, wanted in zip(sources, requests, strict=True)
        for loaded in _load_one(source, wanted, base_dir, limits)
    ]


def _load_one(source: Source, wanted: Wanted, base_dir: Path, limits: Limits) -> list[Input]:
    if wanted.role == "input" and is_generator(source):
        arrays = generate(str(source), wanted.tensors[: wanted.indices[-1] + 1])
        return [Input(arrays[index], str(source)) for index in wanted.indices]
    if isinstance(source, str | Path):
        path = base_dir / source
        data = limits.read(path)
        with blaming(path):
            inputs = read_file(data, path.suffix.lower(), wanted, limits)
        return [loaded.after(f"{path.name}: ") for loaded in inputs]
    return [fit(source, wanted.only())]
