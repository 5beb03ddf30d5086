"""The bit fields of the registers that commands set, and of the commands that act.

The names and positions are from `ethosu{55,65,85}_interface.h` in Arm's core driver. A register
that holds one plain number is left out. A command with a data word has that word in bits 0 to 31,
and the parameter of its first word from bit 32.
"""

from typing import TypeAlias

from npusim.arch.spec import U55, U65, U85

Fields: TypeAlias = dict[str, dict[str, tuple[int, int]]]  # the lowest bit and the mask


def _with(base: Fields, table: dict[str, str]) -> Fields:
    """Add fields to those of `base`. Each is written as NAME:LOWEST_BIT:BITS."""
    fields = dict(base)
    for registers, text in table.items():
        parts = (each.split(":") for each in text.split())
        added = {name: (int(low), (1 << int(count)) - 1) for name, low, count in parts}
        fields |= {register: fields.get(register, {}) | added for register in registers.split()}
    return fields


_COMMON = _with(
    {},
    {
        "OP_POOL": "pooling_mode:0:3",
        "OP_ELEMENTWISE": "elementwise_mode:0:6",
        # The headers give k 4 bits on U55 and U65, and n 1 bit on U85. No count exceeds 3.
        "OP_DMA_WAIT": "k:0:2",
        "OP_KERNEL_WAIT": "n:0:2",
        "IFM_PAD_TOP IFM_PAD_LEFT": "pad:0:7",
        "IFM_PAD_BOTTOM IFM_PAD_RIGHT": "pad:0:8",
        "IFM_UPSCALE": "mode:0:2",
        "IFM_PRECISION IFM2_PRECISION OFM_PRECISION": "activation_type:0:1 activation_format:6:2",
        "IFM_PRECISION IFM2_PRECISION": "activation_precision:2:2",
        "OFM_PRECISION": "activation_precision:1:2 scale_mode:8:1",
        "IFM_REGION IFM2_REGION OFM_REGION WEIGHT_REGION SCALE_REGION": "region:0:3",
        "DMA0_SRC_REGION DMA0_DST_REGION": "region:0:3 region_mode:8:1",
        # The headers reserve the upper two bits of each msb. Vela's Python code does not mask them.
        "KERNEL_STRIDE": "stride_x_lsb:0:1 stride_y_lsb:1:1 weight_order:2:1 dilation_x:3:1 "
        "dilation_y:4:1 decomposition:5:1 stride_x_msb:6:3 stride_y_msb:9:3",
        "ACC_FORMAT": "acc_format:0:2",
        "ACTIVATION": "activation_function:0:5",
    },
)

_U55 = _with(
    _COMMON,
    {
        "IFM_PRECISION": "scale_mode:8:2 round_mode:14:2",
        "OFM_PRECISION": "round_mode:14:2",
        "IFM2_BROADCAST": "broadcast_h:0:1 broadcast_w:1:1 broadcast_c:2:1 operand_order:6:1 "
        "broadcast_constant:7:1",
        "ACTIVATION": "activation_clip_range:12:3",
        "BLOCKDEP": "blockdep:0:2",
        "DMA0_SRC_REGION DMA0_DST_REGION": "stride_mode:9:2",
        "OFM_SCALE OPA_SCALE": "scale:0:32 shift:32:6",
        "OPB_SCALE": "scale:0:16",
    },
)

_U65 = _with(_U55, {"PARALLEL_MODE": "parallel_mode:0:1"})

_U85 = _with(
    _COMMON,
    {
        "OP_CONV": "weights_ifm2:0:1",
        "OP_RESIZE": "resize_mode:0:2",
        "OP_BRANCH": "branch_cond:0:1",
        "IFM_PRECISION IFM2_PRECISION OFM_PRECISION": "activation_storage:14:2",
        "OFM_PRECISION": "activation_reverse:9:2 activation_transpose:11:3",
        "IFM_BROADCAST IFM2_BROADCAST": "broadcast_mode:0:4",
        "OFM_BLK_HEIGHT_M1": "height_m1:0:7",
        "OFM_BLK_WIDTH_M1": "width_m1:0:7",
        "OFM_BLK_DEPTH_M1": "depth_m1:0:10",
        "ACC_FORMAT": "acc_input:4:2 acc_output:6:1 microblock:8:3",
        "ACTIVATION": "table:5:3 activation_clip_range:12:1",
        "WEIGHT_FORMAT": "weight_format:0:1 weight_sparsity:4:1",
        "BLOCKDEP": "blockdep:0:3",
        "DMA0_SRC_REGION": "stride_mode:9:2",
        "DMA0_SRC_REGION DMA0_DST_REGION": "idx_mode:11:1",
        "DMA0_IDX_REGION": "region:0:3",
        "DMA0_IDX_MAX": "idx_max:0:31",
        "IFM_SCALE IFM2_SCALE OFM_SCALE": "scale:0:31 shift:32:6 dbl_rnd:38:5",
        "IFM_SCALE IFM2_SCALE": "round_mode:45:1",
        "OFM_SCALE": "round_mode:45:3",
        "RESIZE_X_SCALE_N_M1": "resize_x_scale_n_m1:0:11",
        "RESIZE_Y_SCALE_N_M1": "resize_y_scale_n_m1:0:11",
        "RESIZE_X RESIZE_Y": "one_step_mod:0:11 one_step_int:32:4",
    },
)

FIELDS = {U55: _U55, U65: _U65, U85: _U85}
