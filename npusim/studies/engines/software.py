"""Name the software whose results may be mixed: a journal's, or those of a cluster's workers."""

import hashlib
from importlib.metadata import version
from pathlib import Path

import firmware_model
import npusim


def software() -> str:
    """The sources count too: an install from git can change and keep its version."""
    digest = hashlib.sha256()
    for package in npusim, firmware_model:
        for path in sorted(Path(package.__path__[0]).rglob("*.py")):
            digest.update(path.read_bytes().replace(b"\r\n", b"\n"))  # git may change line ends
    sources = digest.hexdigest()[:16]
    return f"npusim {npusim.__version__} (sources {sources}) and Vela {version('ethos-u-vela')}"
