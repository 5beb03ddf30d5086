"""numpy's `clip` and `einsum` without their Python wrappers, which cost microseconds a call.

These are private to numpy, so the public functions stand in if a release moves them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np


def _private(module: str, name: str, public: Callable[..., Any]) -> Callable[..., Any]:
    return getattr(getattr(getattr(np, "_core", None), module, None), name, public)


clip = _private("umath", "clip", np.clip)
einsum = _private("multiarray", "c_einsum", np.einsum)
