"""The reasons a simulation cannot run."""

from collections.abc import Iterator
from contextlib import contextmanager


class NpusimError(Exception):
    """Something that the user can put right. The message names the cause and the fix."""

    keys: tuple[str, ...] = ()  # the last parts of the settings' keys that are to blame


class BadInput(NpusimError):
    """A file, setting or argument is wrong, damaged or past a limit."""


class KernelFailed(BadInput):
    """A host operator stopped while it ran, for which the input's values may be to blame."""


class Unfinished(BadInput):
    """The work ran into a limit or was killed, which says nothing about the model."""


class Unsupported(NpusimError):
    """The input is valid, but needs something that is not modelled."""


class FirmwareFailure(NpusimError):
    """The simulated firmware failed, as it would on a board."""


class FailedCheck(UserWarning):
    """`infer` returns outputs of a model that npusim knows to fail on a board."""


@contextmanager
def blaming(culprit: object) -> Iterator[None]:
    """Put the name of a file, layer or key in front of the errors that it causes."""
    try:
        yield
    except NpusimError as error:
        blamed = type(error)(f"{culprit}: {error}")
        blamed.keys = error.keys
        raise blamed from None
