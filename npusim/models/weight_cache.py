"""Keep a model's decoded weights on disk: decoding is the slowest part of a first inference."""

import json
from collections.abc import Sequence

import numpy as np

from npusim.disk_cache import cache_key, read_entry, write_entry
from npusim.models.workload import Workload
from npusim.program.weights import WeightStore

_FEWEST_WORTH_KEEPING = 10_000
_DECODER = "npusim/program/*.py", "npusim/models/weight_cache.py", "npusim/disk_cache.py"


class WeightCache:
    def __init__(self, workloads: Sequence[Workload], store: WeightStore) -> None:
        self._key = cache_key("weights", *(each.binary for each in workloads), sources=_DECODER)
        self._store, self._known = store, len(store)
        self._foreign = set(store)  # decoded for other models that share the store
        self._is_saved = False

    def load(self) -> None:
        if entry := read_entry(self._key):
            for (key, shape), data in zip(json.loads(entry[0]), entry[1:], strict=True):
                self._store[key] = np.frombuffer(data, "<i2").reshape(shape)
        self._known = len(self._store)

    def save(self) -> None:
        """Save at most once, or a stream that makes its own weights would save after each run."""
        if self._is_saved or len(self._store) <= self._known:
            return
        self._is_saved = True
        own = {key: weights for key, weights in self._store.items() if key not in self._foreign}
        if sum(weights.size for weights in own.values()) >= _FEWEST_WORTH_KEEPING:
            index = json.dumps([(key, weights.shape) for key, weights in own.items()]).encode()
            write_entry(
                self._key, [index, *(each.astype("<i2").tobytes() for each in own.values())]
            )
