import os

import pytest

from npusim.errors import BadInput
from npusim.parallel.pool import Pool
from npusim.parallel.tasks import Task

# numpy does this if it is being imported when the signal comes.
INTERRUPTED_IMPORT = """
import signal
try:
    signal.raise_signal(signal.SIGTERM)
except SystemExit:
    raise ImportError("it could not be imported")
"""


class EndedOnArrival:
    def __reduce__(self):
        return exec, (INTERRUPTED_IMPORT, {})


@pytest.mark.skipif(os.name != "posix", reason="needs SIGTERM")
def test_a_worker_that_is_ended_during_an_import_says_nothing(capfd):
    pool, task = Pool(2), Task(number=0, start=dict, item=EndedOnArrival())
    with pytest.raises(BadInput, match="worker processes died"):
        list(pool.run([task], 1))
    pool.close()
    assert capfd.readouterr().err == ""
