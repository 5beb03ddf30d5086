"""Turn a sample into the inputs of one inference, or a clip into those of each of its steps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from firmware_model.runtime.tensor import Tensor
from npusim.arrays import Array
from npusim.config.limits import Limits
from npusim.counts import counted
from npusim.errors import BadInput
from npusim.formats.kinds import NPY_MAGIC, ZIP_MAGIC
from npusim.formats.numpy_files import read_npy, unzip
from npusim.formats.wav import is_wav, read_wav
from npusim.inputs.fit import Change, Input, describe, fit, long_axes
from npusim.inputs.formats import Wanted, choose_array, read_file
from npusim.inputs.sound import read_sound
from npusim.studies.evaluate.dataset import File, Sample
from npusim.studies.evaluate.reading import real_values


class Fed(NamedTuple):
    """What one input tensor gets."""

    tensor: Tensor
    input: Input  # its array has a first axis of steps
    given: Array | None  # the sample's own real values, before they were quantised

    def real(self, step: int) -> Array:
        if self.given is not None:
            return np.asarray(self.given[step], float)
        return real_values(self.input.array[step], self.tensor)


def feed(sample: Sample, tensors: Sequence[Tensor], limits: Limits, *, is_clip: bool) -> list[Fed]:
    fed: list[Fed] = []
    for index, part in enumerate(sample):
        wanted = Wanted(tensors, [index] if len(sample) > 1 else range(len(tensors)), "input")
        own = [tensors[each] for each in wanted.indices]
        if is_clip and isinstance(part, File) and is_wav(part.data):
            fed.append(_sound(part.data, wanted.only(), limits))
        elif arrays := list(_arrays(part, wanted, limits, is_clip)):
            fed += map(_steps if is_clip else _one_step, arrays, own)
        else:
            assert isinstance(part, File)
            for tensor, each in zip(own, read_file(*part, wanted, limits), strict=True):
                fed.append(Fed(tensor, replace(each, array=each.array[None]), None))
    if len(set(counts := [len(each.input.array) for each in fed])) > 1:
        raise BadInput(f"its inputs have different numbers of steps: {counts}")
    return fed


def count_steps(shape: tuple[int, ...], tensor: Tensor) -> int:
    """Time is the first axis. It counts either steps or, as a spectrogram's does, their rows."""
    needed = long_axes(tensor.shape)
    is_in_order = long_axes(shape)[1:] in ([], needed, needed[1:])
    return prod(shape) // max(1, prod(tensor.shape)) * is_in_order


def _arrays(part: File | Array, wanted: Wanted, limits: Limits, is_clip: bool) -> Iterator[Array]:
    """Yield the arrays that a part holds, or nothing if only `read_file` knows its form."""
    if not isinstance(part, File):
        wanted.only()
        yield part
    elif part.data.startswith(NPY_MAGIC):
        wanted.only()
        yield read_npy(part.data)
    elif part.data.startswith(ZIP_MAGIC):
        members = unzip(part.data, limits)
        if all(member.startswith(NPY_MAGIC) for member in members.values()):
            names = (choose_array(list(members), index, wanted) for index in wanted.indices)
            yield from (read_npy(members[name]) for name in names)
    elif is_clip and part.suffix in (".bin", ".raw"):
        tensor = wanted.only()
        if len(part.data) % tensor.size_bytes:  # which is the only sign of another type
            raise BadInput(
                f"its {len(part.data):,} raw bytes are no whole number of steps, as "
                f"{describe(tensor)} ({tensor.size_bytes:,} bytes)"
            )
        yield np.frombuffer(part.data, tensor.dtype)


def _sound(data: bytes, tensor: Tensor, limits: Limits) -> Fed:
    """A long sound can be cut to any length, so only the type tells samples from features."""
    if tensor.dtype != np.int16 or len(long_axes(tensor.shape)) != 1:
        raise BadInput(
            f"got sound, but {describe(tensor)}, which is not a row of 16-bit samples; "
            "compute its input as in training, and give a .npy file"
        )
    frames = len(read_wav(data, limits).samples)
    sound = read_sound(data, replace(tensor, shape=(frames,)), limits)
    fed = _steps(sound.array, tensor)
    return fed._replace(input=fed.input.after(f"{sound.note}; ", *sound.changes))


def _one_step(array: Array, tensor: Tensor) -> Fed:
    if count_steps(array.shape, tensor) > 1:
        raise BadInput(
            f"got {array.dtype} {list(array.shape)}, but {describe(tensor)}; "
            "if it is a clip, give --stream"
        )
    fitted = fit(array, tensor)
    given = array.reshape(1, *tensor.shape) if array.dtype.kind == "f" else None
    return Fed(tensor, replace(fitted, array=fitted.array[None]), given)


def _steps(clip: Array, tensor: Tensor) -> Fed:
    if not (count := count_steps(clip.shape, tensor)):
        raise BadInput(
            f"got {clip.dtype} {list(clip.shape)}, but {describe(tensor)}; "
            "a clip has one step or more along its first axis"
        )
    steps = clip.ravel()[: count * prod(tensor.shape)].reshape(count, *tensor.shape)
    fitted = [fit(step, tensor) for step in steps]
    changes = {change for each in fitted for change in each.changes}
    changes |= {Change.CUT} if steps.size < clip.size else set()
    note = f"{counted(count, 'step')} of {fitted[0].note}"
    whole = Input(np.stack([each.array for each in fitted]), note, changes=tuple(changes))
    return Fed(tensor, whole, steps if clip.dtype.kind == "f" else None)
