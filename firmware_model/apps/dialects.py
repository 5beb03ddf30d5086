"""The log formats, by the names that users give them."""

from firmware_model.apps.executorch import EXECUTORCH
from firmware_model.apps.inference_process import CORE_22_02, CORE_22_05, CORE_22_11
from firmware_model.apps.mlek import MLEK

DIALECTS = {
    "core-22.02": CORE_22_02.dialect(),
    "core-22.05": CORE_22_05.dialect(),
    "core-22.11": CORE_22_11.dialect(),
    "mlek": MLEK,
    "executorch": EXECUTORCH,
}
