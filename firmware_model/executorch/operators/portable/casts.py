"""Copies, which may change a tensor's type or its order in memory."""

from typing import Any

import numpy as np

from firmware_model.executorch.operators.portable.tensors import Tensor, kernel, store


def _convert(x: Tensor, *options_and_out: Any) -> None:
    """The output already has the type and the dim order that the options ask for."""
    store(options_and_out[-1], x)


def _copy(x: Tensor, source: Tensor, _non_blocking: bool, out: Tensor | None = None) -> None:
    store(x if out is None else out, np.broadcast_to(source, x.shape))


KERNELS = {
    "_to_copy.out": kernel(_convert, "CAST", plain=(0,)),
    "dim_order_ops::_to_dim_order_copy.out": kernel(_convert, "CAST", same=()),
    "dim_order_ops::_clone_dim_order.out": kernel(_convert, "CAST", same=()),
    "copy.out": kernel(_copy, "RESHAPE"),
    "copy_": kernel(_copy, "RESHAPE", writes=(0,), same=(0, 1)),
    **{
        f"{name}.out": kernel(_convert, "RESHAPE")
        for name in ("clone", "alias_copy", "detach_copy", "lift_fresh_copy")
    },
}
