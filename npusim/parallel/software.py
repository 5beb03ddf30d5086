"""Name the software whose results may be mixed: a journal's, or those of a cluster's workers."""

from importlib.metadata import version

import npusim
from npusim.disk_cache import sources_digest


def software() -> str:
    sources = sources_digest()[:16]
    return f"npusim {npusim.__version__} (sources {sources}) and Vela {version('ethos-u-vela')}"
