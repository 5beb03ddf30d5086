"""The command line: one small module for each command.

Each imports what it needs inside its function, so that `--help` does not wait for numpy.
"""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from npusim.errors import FirmwareFailure, NpusimError
from npusim.report.cells import plain

FAILED, COULD_NOT_RUN, _INTERRUPTED, _BROKEN_PIPE = 1, 2, 130, 141


def main(program: Callable[[], int] | None = None) -> int:
    """Run the command line, or another program that is to start and end in the same way."""
    # The matrices are small: threads would only cost start-up time, and fight a sweep's workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # or it opens every installed package
    gc.set_threshold(200_000, 100)  # a run makes many small objects, and hardly any garbage
    atexit.register(gc.freeze)  # nor need they be looked through on the way out
    # A stream that was closed at the start is None, and `print` takes None for standard output.
    sys.stdout = sys.stdout or Path(os.devnull).open("w")  # noqa: SIM115
    sys.stderr = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # tidy up, as after Ctrl-C
    try:
        status = (program or _run)()
        sys.stdout.flush()
    except NpusimError as error:
        return _complain(error, FAILED if isinstance(error, FirmwareFailure) else COULD_NOT_RUN)
    except MemoryError:
        return _complain("this computer ran out of memory", COULD_NOT_RUN)
    except KeyboardInterrupt:
        status = _INTERRUPTED  # typer returns this itself, once a command has started
    except OSError as error:
        # Python would otherwise try again at exit to write what is left, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return _BROKEN_PIPE
        return _complain(error, COULD_NOT_RUN)
    return _complain("interrupted", status) if status == _INTERRUPTED else status


def _run() -> int:
    from npusim.cli.app import app_for

    with suppress(AttributeError):  # a name that the terminal cannot show is no reason to fail
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        return app_for(sys.argv[1:])(prog_name="npusim", standalone_mode=False) or 0
    except SystemExit as leaving:
        # rich and typer both answer a closed pipe with status 1, which here means a failed check.
        if isinstance(leaving.__context__, BrokenPipeError):
            return _BROKEN_PIPE
        raise
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer does not export its usage errors' base
            raise
        return _complain(f"{error.format_message()} (see --help)", COULD_NOT_RUN)


def remark(problem: object) -> None:
    print(f"npusim: {plain(problem)}", file=sys.stderr)


def _complain(problem: object, status: int) -> int:
    remark(problem)
    return status
