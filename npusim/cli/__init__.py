"""The command line: one small module for each command.

Each imports what it needs inside its function, so that `--help` does not wait for numpy.
"""

import atexit
import gc
import os
import sys
from contextlib import suppress

from firmware_model.errors import FirmwareFailure, NpusimError

_FAILED, _COULD_NOT_RUN, _INTERRUPTED, _BROKEN_PIPE = 1, 2, 130, 141


def main() -> int:
    # The matrices are small: threads would only cost start-up time, and fight a sweep's workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000)  # a run makes many small objects, and hardly any garbage
    atexit.register(gc.freeze)  # nor need they be looked through on the way out
    try:
        status = _run()
        sys.stdout.flush()
    except NpusimError as error:
        return _complain(error, _FAILED if isinstance(error, FirmwareFailure) else _COULD_NOT_RUN)
    except MemoryError:
        return _complain("this computer ran out of memory", _COULD_NOT_RUN)
    except KeyboardInterrupt:
        return _complain("interrupted", _INTERRUPTED)
    except OSError as error:
        # Python would otherwise try again at exit to write what is left, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return (
            _BROKEN_PIPE if isinstance(error, BrokenPipeError) else _complain(error, _COULD_NOT_RUN)
        )
    return status


def _run() -> int:
    from npusim.cli.app import app

    with suppress(AttributeError):  # a name that the terminal cannot show is no reason to fail
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        return app(prog_name="npusim", standalone_mode=False) or 0
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer does not export its usage errors' base
            raise
        return _complain(f"{error.format_message()} (see --help)", _COULD_NOT_RUN)


def _complain(problem: object, status: int) -> int:
    text = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(problem))
    print(f"npusim: {text}", file=sys.stderr)
    return status
