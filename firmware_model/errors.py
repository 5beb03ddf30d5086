"""The reasons a simulation cannot run. They live here because both packages raise them."""


class NpusimError(Exception):
    """Something that the user can put right. The message names the cause and the fix."""


class BadInput(NpusimError):
    """A file, setting or argument is wrong, damaged or past a limit."""


class Unsupported(NpusimError):
    """The input is valid, but needs something that is not modelled."""


class FirmwareFailure(NpusimError):
    """The simulated firmware failed, as it would on a board."""
