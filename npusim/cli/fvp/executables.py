"""The FVP's executables, and the system that each one models."""

from typing import NamedTuple


class Executable(NamedTuple):
    platform: str
    family: str
    macs: tuple[int, ...]  # the first is the default, as in the builds of Arm's evaluation kit
    board: str  # the prefix of the board's parameters
    subsystem: str = ""  # the prefix of the CPU's and the NPU's


_U55 = "ethos-u55", (128, 32, 64, 256)
_U65 = "ethos-u65", (256, 512)
_U85 = "ethos-u85", (256, 128, 512, 1024, 2048)
_MPS3, _MPS4 = ("mps3_board.",), ("mps4_board.", "mps4_board.subsystem.")

EXECUTABLES = {
    "FVP_Corstone_SSE-300_Ethos-U55": Executable("corstone-300", *_U55, *_MPS3),
    "FVP_Corstone_SSE-300_Ethos-U65": Executable("corstone-300", *_U65, *_MPS3),
    "FVP_Corstone_SSE-310": Executable("corstone-310", *_U55, *_MPS3),
    "FVP_Corstone_SSE-310_Ethos-U65": Executable("corstone-310", *_U65, *_MPS3),
    "FVP_Corstone_SSE-315": Executable("corstone-315", *_U65, *_MPS4),
    "FVP_Corstone_SSE-320": Executable("corstone-320", *_U85, *_MPS4),
}
