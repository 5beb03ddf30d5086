"""The operators that a `.pte` runs on the CPU, by their full names, such as `aten::add.out`."""

from firmware_model.executorch.operators.kernel import Kernel


def kernel_for(name: str) -> Kernel | None:
    """The imports are late, since most programs need one small library."""
    match name.partition("::")[0]:
        case "quantized_decomposed":
            from firmware_model.executorch.operators.quantized import KERNELS
        case "cortex_m":
            from firmware_model.executorch.operators.cortex_m import KERNELS
        case _:
            from firmware_model.executorch.operators.portable import KERNELS
    return KERNELS.get(name)
