"""Run the command line in this process, which is much quicker than starting one."""

import json
import sys
from typing import NamedTuple

from npusim.cli import main


class Finished(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def run_cli(monkeypatch, capfd, *arguments):
    monkeypatch.setattr(sys, "argv", ["npusim", *map(str, arguments)])
    capfd.readouterr()
    status = main()
    return Finished(status, *capfd.readouterr())
