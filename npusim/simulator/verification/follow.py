"""Walk through the source model's layers in step with what the compiled model did.

Each layer is computed from the inputs that the NPU really had. So a step of rounding is charged to
the layer that made it, and neither grows into a false alarm nor hides a fault further on.
"""

from collections import ChainMap
from collections.abc import Iterator, MutableMapping, Set
from contextlib import suppress
from itertools import chain

import numpy as np

from firmware_model.runtime.validation import callees
from firmware_model.tflm.schema import RESHAPES, WEIGHTED
from npusim.arrays import Array
from npusim.errors import BadInput
from npusim.simulator.verification.differences import (
    Agreement,
    Difference,
    Verdict,
    agreement,
    described,
    is_shifted,
    is_slight,
    max_abs,
    unequal,
)
from npusim.simulator.verification.filters import changed_filters
from npusim.simulator.verification.pieces import Pieces, Sighting
from npusim.simulator.verification.reference import Reference, Values, at_start
from npusim.simulator.verification.watch import Watched

_MOVES = RESHAPES | {
    *("PAD", "PADV2", "CONCATENATION", "PACK", "UNPACK", "SPLIT", "SPLIT_V", "SLICE"),
    *("STRIDED_SLICE", "TRANSPOSE", "REVERSE_V2", "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"),
}
# Vela may do these in the output stage of the layer before, whose own result then never exists.
_FUSABLE = RESHAPES | {
    *("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "LEAKY_RELU", "PRELU", "LOGISTIC", "TANH"),
    *("HARD_SWISH", "EXP", "LOG", "SQRT", "RSQRT", "GELU", "QUANTIZE", "TRANSPOSE", "REVERSE_V2"),
    *("MINIMUM", "MAXIMUM", "MUL", "ADD", "SUB", "ABS", "NEG", "CAST"),
}
_LITERT_DIFFERS = {("RELU6", "int8"), ("RELU6", "int16"), ("SOFTMAX", "int16")}
_COMPARISONS = {"EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"}
_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
_LOOKAHEAD_LAYERS = 4


class Follower:
    def __init__(self, reference: Reference, watched: Watched, reads: Values) -> None:
        """`reads` stand in for what the reference reads from resource variables."""
        self._reads = reads
        self._reference, self._watched, self._graph = reference, watched, reference.graph
        self._pieces = Pieces(watched.pieces)
        self._changed = changed_filters(self._graph, watched.filters, watched.on_host)
        self.values = dict(reference.alone)  # as the compiled model had them, where that is known
        self._taken: set[int] = set()
        self._places: dict[int, int] = {}  # by tensor: the piece that its readers come after
        self._unseen: dict[int, frozenset[int]] = {}  # by tensor: the layers since one was seen
        self.compared: set[int] = set()

    @property
    def computing_layers(self) -> set[int]:
        return {
            layer
            for layer, operator in enumerate(self._graph.operators)
            if operator.outputs and operator.name not in (*_MOVES, "VAR_HANDLE")
        }

    def was_seen(self, index: int) -> bool:
        """Whether `values` has this tensor from the compiled model, once that has been followed."""
        return index in self._places and index not in self._unseen

    def differences(self) -> list[Difference]:
        """At most one for each layer, in the source's order."""
        found: dict[int, Difference] = {}
        for layer in range(len(self._graph.operators)):
            for difference in self._step(layer):
                known = found.setdefault(difference.index, difference)
                if difference.kind is Verdict.MISCOMPILE and known.kind is not Verdict.MISCOMPILE:
                    found[difference.index] = difference
        return [found[layer] for layer in sorted(found)]

    def _step(self, layer: int) -> Iterator[Difference]:
        operator = self._graph.operators[layer]
        results = self._evaluate(layer, self.values)
        yield from self._foreseen(layer, results)
        self.values.update(results)
        place = max((self._places.get(index, -1) for index in operator.inputs), default=-1)
        unseen = frozenset({layer}).union(*(self._unseen.get(i, ()) for i in operator.inputs))
        for index, expected in results.items():
            self._places[index] = place
            sighting = self._sight(layer, index, place)
            if sighting is None:
                self._unseen[index] = unseen
                continue
            self.compared.add(layer)
            if sighting.pieces and expected.min() < expected.max():
                self._taken.update(sighting.pieces)
                if self._watched.pieces[sighting.pieces[0]].is_written:
                    self._places[index] = sighting.pieces[0]
            if unequal(sighting.values, expected).any():
                yield self._judge(layer, index, sighting.values, unseen)
                self.values[index] = sighting.values

    def _evaluate(self, layer: int, values: Values) -> dict[int, Array]:
        """What a faithful NPU would give, with the weights that are in the stream."""
        if read := self._reads.keys() & self._graph.operators[layer].outputs:
            return {index: self._reads[index] for index in read}
        changed = self._changed.get(layer)
        constants = {changed.index: changed.in_stream} if changed else {}
        return self._reference.evaluate(
            layer, values, constants, as_litert=self._is_disputed(layer)
        )

    def _is_disputed(self, layer: int) -> bool:
        operator = self._graph.operators[layer]
        return any(
            (operator.name, self._graph.tensors[index].dtype.name) in _LITERT_DIFFERS
            and index not in self._watched.on_host
            for index in operator.outputs
        )

    def _foreseen(self, layer: int, results: Values) -> Iterator[Difference]:
        """Where `_evaluate` itself has left the reference."""
        changed = self._changed.get(layer)
        if not changed and not self._is_disputed(layer):
            return
        for index, expected in self._reference.evaluate(layer, self.values).items():
            gap, detail = max_abs(results[index], expected), described(results[index], expected)
            if changed:
                yield Difference.at(
                    self._graph, layer, Verdict.MISCOMPILE, gap, f"{changed.detail}; {detail}"
                )
            elif gap:
                detail = f"Vela follows LiteRT here, and not TFLite Micro; {detail}"
                yield Difference.at(self._graph, layer, Verdict.REFERENCE, gap, detail)

    def _sight(self, layer: int, index: int, place: int) -> Sighting | None:
        """The compiled model's version of a tensor, if there is proof of which that is."""
        expected, shared = self.values[index], self._watched.shared.get(index)
        if not expected.size or self._graph.operators[layer].name in RESHAPES:
            return None if shared is None else Sighting(shared, ())
        if shared is not None and index in self._watched.on_host:
            return Sighting(shared, ())
        closest = self._pieces.closest(expected, self._taken)
        if shared is not None:
            is_it = closest and np.array_equal(closest.values, shared)
            return closest if is_it else Sighting(shared, ())
        level = agreement(closest.values, expected) if closest else Agreement.NONE
        if closest and level is Agreement.EXACT:
            return closest
        if closest and level is Agreement.NEAR:
            return None if self._is_a_later_result(layer, index, closest) else closest
        # Values that differ prove nothing, unless the layers that follow were computed from them.
        to_beat = None
        guesses = self._pieces.next_in_stream(expected, self._taken, place)
        for sighting in chain([closest] if closest else [], guesses):
            if to_beat is None:
                to_beat = self._borne_out(layer, {}, self._taken)
            if to_beat == (Agreement.EXACT, 0):
                break
            support = self._borne_out(
                layer, {index: sighting.values}, self._taken | {*sighting.pieces}
            )
            if support > to_beat and not self._is_a_later_result(layer, index, sighting):
                return sighting
        return None

    def _onward(self, layer: int, values: MutableMapping[int, Array]) -> Iterator[tuple[int, int]]:
        """Compute the next layers that depend on this one, and give each result's number."""
        operators, remaining = self._graph.operators, _LOOKAHEAD_LAYERS
        affected = set(operators[layer].outputs)
        with suppress(BadInput):  # a wrong guess may be no valid input
            for later in range(layer + 1, len(operators)):
                if remaining and affected.intersection(operators[later].inputs):
                    values.update(self._evaluate(later, values))
                    affected.update(operators[later].outputs)
                    remaining -= operators[later].name not in _MOVES
                    yield from ((later, index) for index in operators[later].outputs)

    def _borne_out(
        self, layer: int, guess: dict[int, Array], taken: Set[int]
    ) -> tuple[Agreement, int]:
        """How well the next layers agree with the NPU's results, and how soon: more is better."""
        values, best, misses = ChainMap(dict(guess), self.values), (Agreement.NONE, 0), 0
        for later, index in self._onward(layer, values):
            expected, actual = values[index], self._watched.shared.get(index)
            computes = self._graph.operators[later].name not in _MOVES
            if expected.size and expected.min() < expected.max():
                if actual is None and computes:
                    sighting = self._pieces.closest(expected, taken)
                    actual = sighting.values if sighting else None
                if actual is not None:
                    best = max(best, (agreement(actual, expected), -misses))
            if best[0] is Agreement.EXACT:
                break
            misses += computes
        return best

    def _is_a_later_result(self, layer: int, index: int, sighting: Sighting) -> bool:
        """Whether this looks more like the result of a layer that was fused into this one."""
        actual, values = sighting.values.ravel(), ChainMap({}, self.values)
        wrong = np.count_nonzero(actual != values[index].ravel())
        for later, result in self._onward(layer, values):
            if self._graph.operators[later].name not in _FUSABLE:
                break
            expected = values[result].ravel()
            if expected.size == actual.size and np.count_nonzero(actual != expected) < wrong:
                return True
        return False

    def _judge(self, layer: int, index: int, actual: Array, unseen: Set[int]) -> Difference:
        operators, expected = self._graph.operators, self.values[index]
        suspects = sorted(unseen & self.computing_layers)
        suspects = suspects or [n for n in sorted(unseen) if operators[n].name not in RESHAPES]
        blamed = suspects[0] if suspects else layer
        gap, detail = max_abs(actual, expected), described(actual, expected)
        if blamed != layer:
            detail += f", as seen after layer {layer} ({operators[layer].name})"
        if len(suspects) > 1:
            detail += f"; the stream does not show layers {blamed} to {suspects[-1]} apart"
        if gap <= 1 and actual.dtype.kind in "iu":
            is_rounding = not self._is_systematic(blamed, actual, expected)
        elif operators[layer].name in _COMPARISONS:
            is_rounding = self._are_near_ties(layer, unequal(actual, expected))
        elif any(callees(operators[n]) or operators[n].name == _LSTM for n in suspects):
            is_rounding = is_slight(actual, expected)  # The layers inside are not followed.
        else:
            is_rounding = len(suspects) > 1 and self._is_a_magnified_step(layer, index, actual)
        return Difference.at(
            self._graph,
            blamed,
            Verdict.ROUNDING if is_rounding else Verdict.MISCOMPILE,
            gap,
            detail,
            unseen,
        )

    def _is_systematic(self, layer: int, actual: Array, expected: Array) -> bool:
        """One step is no rounding where the arithmetic is the same, as with a changed bias."""
        operator = self._graph.operators[layer]
        if operator.name not in WEIGHTED:
            return is_shifted(actual, expected)
        if self._watched.on_host.intersection(operator.outputs):
            return True
        # Multipliers that differ in their last bits change some 1 in 50,000 results, all over.
        where = unequal(actual, expected).reshape(len(actual), -1, actual.shape[-1])
        runs_hit, shares = where.any(axis=1).sum(axis=0), where.mean(axis=(0, 1))
        return actual.itemsize == 1 and bool(((runs_hit >= 3) & (shares > 0.02)).any())

    def _are_near_ties(self, layer: int, where: Array) -> bool:
        """A comparison rescales its operands, so rounding decides if they are within a step."""
        reals, step = [], 0.0
        for index in self._graph.operators[layer].inputs:
            tensor = self._graph.tensors[index]
            if not (scaled := tensor.quantization):
                return False
            stored = self.values[index] if index in self.values else at_start(tensor)[np.newaxis]
            ranked = stored.reshape(len(stored), *[1] * (where.ndim - stored.ndim), *tensor.shape)
            reals.append((ranked.astype(float) - scaled.zero_point) * scaled.scale)
            step = max(step, scaled.scale)
        return bool((np.abs(reals[0] - reals[1])[where] <= step).all())

    def _is_a_magnified_step(self, layer: int, index: int, actual: Array) -> bool:
        """A fused activation may be steep enough to turn one step of its input into several."""
        operator, results = self._graph.operators[layer], [self.values[index]]
        hidden = [each for each in operator.inputs if each in self._unseen]
        if operator.name not in _FUSABLE or len(hidden) != 1:
            return False
        given = self.values[hidden[0]]
        if given.dtype.kind not in "iu":
            return False
        limits = np.iinfo(given.dtype)
        for step in (-1, 1):
            nudged = (
                (given.astype(np.int64) + step).clip(limits.min, limits.max).astype(given.dtype)
            )
            results.append(self._evaluate(layer, ChainMap({hidden[0]: nudged}, self.values))[index])
        return bool(
            ((np.min(results, axis=0) <= actual) & (actual <= np.max(results, axis=0))).all()
        )
