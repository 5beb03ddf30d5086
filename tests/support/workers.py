"""Work for engines to run, which a worker process must be able to import."""

import os
import sys
import time
from pathlib import Path


def start():
    return _work


def _work(item):
    action, argument = item
    if action == "die once" and not Path(argument).exists():
        Path(argument).touch()
        os._exit(1)
    if action == "die":
        os._exit(1)
    if action == "sleep":
        time.sleep(argument)
    if action == "environment":
        argument = "numpy" in sys.modules, os.environ.get(argument)
    if action == "raise":
        raise argument
    return os.getpid(), argument
