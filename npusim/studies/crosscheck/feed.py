"""The inputs that a board's job gets in turn, and the outputs that the user expects of it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from npusim.arrays import Array
from npusim.config.limits import Limits
from npusim.inputs import Source, load_expected, load_inputs, sets_of
from npusim.inputs.fit import Change
from npusim.logs import LoggedInference
from npusim.simulator.simulator import Simulator
from npusim.studies.crosscheck.values import Values

_RUNNERS_GENERATORS = {"mlek": "mlek", "tflm": "tflm-benchmark"}


class Feed:
    def __init__(
        self, simulator: Simulator, inputs: Sequence[Source] = (), expected: Sequence[Source] = ()
    ) -> None:
        self._simulator, self._bundled = simulator, simulator.workloads[0].model.bundled
        if not len(inputs) and self._bundled:
            inputs = self._bundled.inputs
        given = sets_of(inputs, simulator.inputs, "input", *self._loading)
        self.given = list(map(self.load, given))
        self.expected = [
            load_expected(sources, simulator.outputs, *self._loading)
            for sources in sets_of(expected, simulator.outputs, "output", *self._loading)
        ]
        self._dumped: Values | None = None
        self._defaults: dict[str, list[Values]] = {}

    def choices(self, logged: LoggedInference, turn: int) -> list[Values]:
        """The inputs that an inference should have had after `turn` others, likeliest first."""
        if self.given:
            return [self.given[turn % len(self.given)]]
        if dumped := self.dumped(logged):
            return [dumped]
        if logged.dialect not in self._defaults:
            self._defaults[logged.dialect] = [*self._runners_own(logged.dialect), self.load(())]
        return self._defaults[logged.dialect]

    def dumped(self, logged: LoggedInference) -> Values | None:
        """The inputs that the log holds in full."""
        data, tensors = tuple(tensor.data for tensor in logged.inputs), self._simulator.inputs
        if not data or list(map(len, data)) != [tensor.size_bytes for tensor in tensors]:
            return None
        if self._dumped is None or self._dumped.data != data:
            arrays = self._arrays(data)
            remark = "" if any(array.any() for array in arrays) else ", which is all zeros"
            self._dumped = Values(arrays, f"the log's own dump{remark}")
        return self._dumped

    @property
    def _loading(self) -> tuple[Path, Limits]:
        return self._simulator.target.base_dir, self._simulator.scenario.limits

    def load(self, sources: Sequence[Source]) -> Values:
        loaded = load_inputs(sources, self._simulator.inputs, *self._loading)
        notes = dict.fromkeys(each.note for each in loaded)
        pictures = {
            index: self._simulator.target.base_dir / source
            for index, (source, each) in enumerate(zip(sources, loaded, strict=False))
            if Change.PIXELS in each.changes and isinstance(source, str | Path)
        }
        is_resized = any(Change.RESIZED in each.changes for each in loaded)
        return Values([each.array for each in loaded], "; ".join(notes), pictures, is_resized)

    def _arrays(self, data: Sequence[bytes]) -> list[Array]:
        pairs = zip(data, self._simulator.inputs, strict=True)
        return [np.frombuffer(raw, each.dtype).reshape(each.shape) for raw, each in pairs]

    def _runners_own(self, dialect: str) -> list[Values]:
        why = "which this runner uses, as no input was given"
        if dialect == "executorch":
            ones = [np.ones(tensor.shape, tensor.dtype) for tensor in self._simulator.inputs]
            own = [Values(ones, f"all ones, {why}")]
            if (case := self._bundled) and case.inputs:
                own.insert(0, Values(self._arrays(case.inputs), f"the bundle's own, {why}"))
            return own
        if (word := _RUNNERS_GENERATORS.get(dialect)) and self._simulator.inputs:
            return [replace(self.load([word]), note=f"{word}, {why}")]
        return []
