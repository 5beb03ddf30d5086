from functools import cache

import numpy as np
import pytest

import npusim
from npusim.config.base import validate
from npusim.config.layers import Network
from npusim.network import save_tflite

_CAMERA = {
    "input": [8, 6, 3],
    "layers": [
        {"type": "conv", "name": "stem", "filters": 8, "kernel": 3, "activation": "relu"},
        {"type": "conv", "name": "middle", "filters": 16, "kernel": 3, "activation": "relu"},
        {"type": "conv", "name": "narrow", "filters": 8, "kernel": 1},
        {"type": "fully_connected", "name": "scores", "units": 100},
    ],
}


class Bench:
    """A model, a simulated board that prints logs of it, and the command that checks them."""

    def __init__(self, model, folder, cli):
        self.model, self.folder, self.cli = model, folder, cli

    def board(self, log_format="core-22.02", **settings):
        settings = {f"platform.{key}": value for key, value in settings.items()}
        return npusim.Simulator(self.model, settings={"log_format": log_format, **settings})

    def log(self, *inputs, log_format="core-22.02"):
        board = self.board(log_format)
        return "".join(board.run([each]).uart for each in inputs)

    def saved(self, array):
        path = self.folder / f"{len(list(self.folder.iterdir()))}.npy"
        np.save(path, array)
        return path

    def check(self, log, *inputs, options=(), target=True):
        path = self.folder / "board.log"
        path.write_bytes(log.encode())
        given = [word for each in inputs for word in ("--input", self.saved(each))]
        arguments = [path, *[self.model] * target, *given, *options]
        finished = self.cli("crosscheck", *arguments, "--json", "-")
        assert finished.status in (0, 1), finished.err
        return Verdict(finished.status, finished.json)


class Verdict:
    def __init__(self, status, document):
        self.status, self.json = status, document
        self.diagnosis = {each["cause"]: each["detail"] for each in document["diagnosis"]}
        self.causes = list(self.diagnosis)
        self.failed, self.passed, self.unchecked, self.notes = (
            {f["name"]: f["detail"] for f in document["findings"] if f["severity"] == severity}
            for severity in ("fail", "pass", "unchecked", "note")
        )
        assert status == bool(self.failed)

    @property
    def is_clean(self):
        return not (self.status or self.causes or self.json["ruled_out"])


@pytest.fixture(scope="session")
def model_of(tmp_path_factory):
    def build(**network):
        path = tmp_path_factory.mktemp("model") / "model.tflite"
        save_tflite(validate(Network, _CAMERA | network, "network"), path)
        return path

    return build


@pytest.fixture(scope="session")
def camera(model_of):
    return model_of()


@pytest.fixture
def bench_of(tmp_path, cli):
    return lambda model: Bench(model, tmp_path, cli)


@pytest.fixture
def bench(bench_of, camera):
    return bench_of(camera)


@pytest.fixture(scope="session")
def frame():
    @cache
    def make(seed=0, shape=(1, 8, 6, 3)):
        return np.random.default_rng(seed).integers(-128, 128, shape).astype(np.int8)

    return make
