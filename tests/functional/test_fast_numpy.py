import runpy

import numpy as np

from npusim.functional import fast_numpy


def test_a_numpy_without_the_private_functions_gives_the_same_results(monkeypatch):
    monkeypatch.delattr(np, "_core")
    public = runpy.run_path(fast_numpy.__file__)
    monkeypatch.undo()
    assert (public["clip"], public["einsum"]) == (np.clip, np.einsum)
    for functions in public, vars(fast_numpy):
        values, sums = np.array([[-5.0, 1.0], [2.0, 9.0]]), np.empty(2)
        functions["clip"](values, np.array(0.0), np.array(3.0), values)
        functions["einsum"]("hn,n->h", values, np.array([1.0, 10.0]), out=sums)
        assert sums.tolist() == [10, 32]
