"""ExecuTorch's portable operators in numpy, by their full names, such as `aten::add.out`.

Where ExecuTorch's kernel and PyTorch's differ, these follow ExecuTorch. Random numbers, backward
passes and results whose shape depends on the data are left out.
"""

from firmware_model.executorch.operators.kernel import Kernel
from firmware_model.executorch.operators.portable import (
    activation,
    arithmetic,
    casts,
    comparison,
    convolution,
    creation,
    indexing,
    matrix,
    normalisation,
    pooling,
    reduction,
    resizing,
    shape,
    sorting,
)

_FAMILIES = (
    activation, arithmetic, casts, comparison, convolution, creation, indexing, matrix,
    normalisation, pooling, reduction, resizing, shape, sorting,
)  # fmt: skip
KERNELS: dict[str, Kernel] = {
    name if "::" in name else f"aten::{name}": kernel
    for family in _FAMILIES
    for name, kernel in family.KERNELS.items()
}
