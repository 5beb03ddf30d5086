"""Write the shell scripts that have the FVP's names."""

import os
import platform
import shlex
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

import npusim
from npusim.cli.fvp.executables import EXECUTABLES
from npusim.errors import BadInput, Unsupported
from npusim.files import Outputs, open_bytes

_HEAD = "#!/bin/sh\n# Written by npusim fvp-launchers, which may replace it. Not Arm's FVP.\n"
# MLIA copies a launcher elsewhere, and points PYTHONHOME at the real FVP's own Python.
_SCRIPT = """\
python={python}
root={root}
if [ ! -x "$python" ] || [ ! -f "$root/npusim/cli/fvp/__main__.py" ]; then
    echo "ERROR - npusim: it has been moved or removed; write the launchers again"
    exit 2
fi
unset PYTHONHOME
export PYTHONPATH="$root"
exec "$python" -P -m npusim.cli.fvp {name} "$@"
"""
_OPTION = "a launcher"


def write_launchers(folder: Path) -> None:
    """Write all of them, or none if one would replace a file that is not ours."""
    if sys.platform != "linux":
        raise Unsupported("booting firmware needs Linux; on Windows, use WSL")
    scripts = dict(_scripts(folder))
    with Outputs({}) as outputs:
        for path in scripts:
            outputs.claim(_OPTION, path)
            if os.path.lexists(path) and not _is_ours(path):
                raise BadInput(f"{path}: not a launcher of npusim's; name another folder")
        for path, script in scripts.items():
            with outputs.open(path) as file:
                file.write(os.fsencode(_HEAD + script))
                # Whoever may read it may run it.
                mode = stat.S_IMODE(os.fstat(file.fileno()).st_mode)
                os.fchmod(file.fileno(), mode | (mode & 0o444) >> 2)


def _scripts(folder: Path) -> Iterator[tuple[Path, str]]:
    python = shlex.quote(sys.executable)
    root = shlex.quote(str(Path(npusim.__file__).absolute().parents[1]))
    models = "Linux64_armv8l_GCC-9.3" if platform.machine() == "aarch64" else "Linux64_GCC-9.3"
    for name in EXECUTABLES:
        script = _SCRIPT.format(python=python, root=root, name=name)
        yield folder / name, script
        yield folder / name.replace("FVP_", "VHT_"), script  # as on Arm Virtual Hardware
        yield folder / "models" / models / name, script
    yield folder / "python" / "npusim", "# MLIA needs this folder to exist, for Corstone-320.\n"


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file() or not os.access(path, os.R_OK):
        return False
    with open_bytes(path, replaceable_by=_OPTION) as file:
        return file.read(len(_HEAD)) == _HEAD.encode()
