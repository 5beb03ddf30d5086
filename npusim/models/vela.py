"""Compile a model with Vela, once for each content and set of options.

Vela runs in a process of its own, because it can crash on a damaged model.
"""

import json
import signal
import sys
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path

from npusim.config.limits import Limits
from npusim.disk_cache import cache_key, read_entry, write_entry
from npusim.errors import BadInput, Unfinished
from npusim.models.vela_config import VelaOptions
from npusim.models.vela_database import Origins, read_origins
from npusim.models.vela_reasons import Refusal, read_refusals
from npusim.progress import stage

_OLDER_CORE = "--debug-force-legacy-core"
_ATTEMPTS = 2
_PROCESS = Path(__file__).with_name("vela_process.py")
# A process brings these signals on itself. Any other comes from outside.
_CRASHES = {
    each for each in signal.Signals if each.name[3:] in ("SEGV", "ABRT", "FPE", "ILL", "BUS")
}
_SHORTAGES = {
    "MemoryError": "memory",
    "std::bad_alloc": "memory",
    "Cannot allocate memory": "memory",
    "failed to map segment": "memory",
    "No space left on device": "disk space",
    "Disk quota exceeded": "disk space",
}


@dataclass(frozen=True)
class Compiled:
    tflite: bytes
    origins: Origins
    note: str = ""
    arguments: tuple[str, ...] = ()  # those of the run of Vela that gave it
    refusals: list[Refusal] = field(default_factory=list)


def compile_model(source: bytes, suffix: str, options: VelaOptions, limits: Limits) -> Compiled:
    key = cache_key("vela", version("ethos-u-vela"), source, options.ini, *options.arguments)
    entry = read_entry(key)
    if entry is None:
        with stage("compiling with Vela"):
            compiled = _compile(source, suffix, options, limits)
        rows = [[[offset, *origin] for offset, origin in each.items()] for each in compiled.origins]
        facts = json.dumps([rows, compiled.note, compiled.arguments, compiled.refusals])
        write_entry(key, [compiled.tflite, facts.encode()])
        return compiled
    streams, note, arguments, refusals = json.loads(entry[1])
    origins = [{row[0]: (row[1], row[2]) for row in rows} for rows in streams]
    return Compiled(entry[0], origins, note, tuple(arguments), [Refusal(*r) for r in refusals])


def _compile(source: bytes, suffix: str, options: VelaOptions, limits: Limits) -> Compiled:
    try:
        return _run_vela(source, suffix, options, limits)
    except BadInput as refusal:
        # Vela 5 gives up on a boolean input or output, as IF and WHILE have, before the U85.
        if suffix != "tflite" or "could not run on NPU" not in str(refusal):
            raise
        older = replace(options, arguments=(*options.arguments, _OLDER_CORE))
        try:
            compiled = _run_vela(source, suffix, older, limits)
        except Unfinished:
            raise
        except BadInput:
            raise refusal from None
        return replace(compiled, note=f"Vela compiles this model only with {_OLDER_CORE}")


def _run_vela(source: bytes, suffix: str, options: VelaOptions, limits: Limits) -> Compiled:
    import subprocess
    import tempfile

    try:
        with tempfile.TemporaryDirectory(prefix="npusim-") as name:
            folder = Path(name)
            (folder / f"model.{suffix}").write_bytes(source)
            (folder / "system.ini").write_text(options.ini)
            command = [
                *(sys.executable, "-uP", str(_PROCESS), f"model.{suffix}", *options.arguments),
                *("--config", str(folder / "system.ini"), "--output-dir", ".", "--enable-debug-db"),
            ]
            for _ in range(_ATTEMPTS):
                vela = subprocess.run(
                    command,
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    encoding="utf-8",
                    errors="replace",
                    timeout=limits.compile_seconds,
                )
                mishap = _mishap(vela.returncode, vela.stdout + vela.stderr)
                if not mishap and not _has_crashed(vela.returncode):
                    break
            if mishap:
                raise Unfinished(
                    f"Vela {mishap}, also when it was tried again. "
                    "Free some memory and disk space, or run less at once"
                )
            output = folder / "model_vela.tflite"
            if vela.returncode or not output.exists():
                raise BadInput(_complaint(vela.returncode, vela.stdout + vela.stderr))
            database = folder / "model_debug.xml"
            text = database.read_text("utf-8", "replace") if database.exists() else ""
            origins, refusals = read_origins(text), read_refusals(vela.stdout + vela.stderr)
            return Compiled(output.read_bytes(), origins, "", options.arguments, refusals)
    except subprocess.TimeoutExpired:
        raise limits.exceeded("compile_seconds", "the seconds that Vela took") from None
    except OSError as error:
        raise Unfinished(f"Vela could not be run in a temporary folder: {error.strerror}") from None


def _has_crashed(status: int) -> bool:
    return not 0 <= status < 128


def _mishap(status: int, output: str) -> str:
    """Say how Vela was killed or ran out of room, or return nothing if neither happened."""
    if not status:
        return ""
    if lack := next((what for sign, what in _SHORTAGES.items() if sign in output), None):
        return f"ran out of {lack}"
    # On Windows a killed process has an ordinary status, and has said nothing.
    is_killed = -status not in _CRASHES if status < 0 else status < 128 and not output.strip()
    return "was killed" if is_killed else ""


def _complaint(status: int, output: str) -> str:
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    errors = [line for line in lines if "error" in line.lower()]
    if _has_crashed(status) and not errors:
        return "Vela crashed on this model, which may be damaged"
    return f"Vela could not compile it: {(errors or lines or ['it gave no reason'])[-1]:.300}"
