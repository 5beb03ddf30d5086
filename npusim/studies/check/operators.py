"""The operators that the firmware must register, and those that it cannot."""

from firmware_model.driver.ethosu import Driver
from firmware_model.errors import Unsupported
from firmware_model.findings import Finding, Kind, verdict
from firmware_model.tflm.interpreter import Interpreter
from firmware_model.tflm.kernels.movement import COPY
from firmware_model.tflm.model import ETHOS_U
from npusim.config.limits import Limits
from npusim.config.platform import Platform
from npusim.soc.chip import Chip
from npusim.soc.npu import Prepared
from npusim.workload.loader import Workload

# From TFLite Micro's micro_mutable_op_resolver.h, as of October 2026.
_PLAINLY_NAMED = """
    ABS ADD ADD_N ARG_MAX ARG_MIN ASSIGN_VARIABLE AVERAGE_POOL_2D BATCH_TO_SPACE_ND BROADCAST_ARGS
    BROADCAST_TO CALL_ONCE CAST CEIL CIRCULAR_BUFFER CONCATENATION CONV_2D COS DEPTHWISE_CONV_2D
    DEPTH_TO_SPACE DEQUANTIZE DIV DYNAMIC_UPDATE_SLICE ELU EMBEDDING_LOOKUP EQUAL EXP EXPAND_DIMS
    FILL FLOOR FLOOR_DIV FLOOR_MOD FULLY_CONNECTED GATHER GATHER_ND GREATER GREATER_EQUAL
    HARD_SWISH IF L2_NORMALIZATION L2_POOL_2D LEAKY_RELU LESS LESS_EQUAL LOG LOGICAL_AND
    LOGICAL_NOT LOGICAL_OR LOGISTIC LOG_SOFTMAX MAXIMUM MAX_POOL_2D MEAN MINIMUM MIRROR_PAD MUL NEG
    NOT_EQUAL PACK PAD PRELU QUANTIZE READ_VARIABLE REDUCE_ALL REDUCE_MAX REDUCE_MIN RELU RELU6
    RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 ROUND RSQRT SELECT_V2 SHAPE SIN
    SLICE SOFTMAX SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQRT SQUARE SQUARED_DIFFERENCE
    SQUEEZE STRIDED_SLICE SUB SUM SVDF TANH TRANSPOSE TRANSPOSE_CONV UNPACK VAR_HANDLE WHILE
    ZEROS_LIKE
"""
_SIGNAL = """
    Delay Energy FftAutoScale FilterBank FilterBankLog FilterBankSpectralSubtraction
    FilterBankSquareRoot Framer Irfft OverlapAdd PCAN Rfft Stacker Window
"""
METHODS = {
    **{name: f"Add{name.title().replace('_', '')}" for name in _PLAINLY_NAMED.split()},
    **{f"Signal{name}": f"Add{name}" for name in _SIGNAL.split()},
    ETHOS_U: "AddEthosU",
    "BATCH_MATMUL": "AddBatchMatMul",
    "CUMSUM": "AddCumSum",
    "PADV2": "AddPadV2",
    "TFLM_DECODE": "AddDecode",
    "TFLite_Detection_PostProcess": "AddDetectionPostprocess",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "AddUnidirectionalSequenceLSTM",
}


def check_operators(workload: Workload, platform: Platform, limits: Limits) -> Finding:
    graphs = workload.model.subgraphs
    names = sorted({operator.name for graph in graphs for operator in graph.operators} - {COPY})
    on_host = [name for name in names if name != ETHOS_U]
    detail = f"on the host: {', '.join(on_host)}" if on_host else "all run on the NPU"
    if workload.file.kind in ("pte", "npz"):
        fix = "link these kernels into the ExecuTorch runtime" if on_host else ""
        return verdict(Kind.OPERATORS, True, detail, fix, *on_host)
    calls = [f"resolver.{METHODS[name]}();" for name in names if name in METHODS]
    lines = (f"tflite::MicroMutableOpResolver<{len(calls)}> resolver;", *calls)
    if missing := [name for name in names if name not in METHODS]:
        lacks = f"TFLite Micro has no kernel for {', '.join(missing)}"
    else:
        lacks = "; ".join(_missing_variants(workload, platform, limits))
    if lacks:
        fix = "convert the model without them, or write those kernels; register the rest"
        return verdict(Kind.OPERATORS, False, f"{detail}. {lacks}", fix, *lines)
    return verdict(Kind.OPERATORS, True, detail, "register these in the firmware", *lines)


def _missing_variants(workload: Workload, platform: Platform, limits: Limits) -> list[str]:
    """Such as an operator on a type that its kernel does not take."""
    roomy = platform.model_copy(update={"enforce_sizes": False})
    chip = Chip(roomy, Prepared(), limits, computes=False)
    try:
        driver = Driver(chip) if chip.npu else None
        notes = Interpreter(workload.model, chip, driver, computes=False, loop_limit=1).notes
    except Unsupported:  # by this simulator, which says nothing about the firmware
        return []
    return [note.partition(";")[0] for note in notes if note.startswith("TFLite Micro has no")]
