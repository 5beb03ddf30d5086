"""The log formats, by the names that users give them."""

from firmware_model.apps.inference_process import CORE_22_02, CORE_22_05, CORE_22_11
from firmware_model.apps.job import Dialect

_CORE = {"core-22.02": CORE_22_02, "core-22.05": CORE_22_05, "core-22.11": CORE_22_11}


def dialect_of(name: str) -> Dialect:
    """The imports are late, since most runs print the default format."""
    if name == "mlek":
        from firmware_model.apps.mlek import MLEK

        return MLEK
    if name == "executorch":
        from firmware_model.apps.executorch import EXECUTORCH

        return EXECUTORCH
    return _CORE[name].dialect()
