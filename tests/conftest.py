import os
import re
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import pytest
from hypothesis import HealthCheck, settings

from tests.support.cli import run_cli

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the tests already run side by side
os.environ.pop("COLUMNS", None)  # the tables must not follow the terminal of whoever tests
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--corpus", type=Path, help="a folder of real models, logs and measurements")
    parser.addoption("--mlia", help="the program of Arm's MLIA, in an environment that has Vela")
    parser.addoption("--runners", type=Path, help="a folder of the wheels that hold Arm's runners")
    parser.addoption("--every-model", action="store_true", help="boot the whole corpus on them")


@pytest.fixture(scope="session")
def corpus(request):
    path = request.config.getoption("--corpus")
    if path is None:
        pytest.skip("needs --corpus")
    return path.resolve()


@pytest.fixture(scope="session")
def runners(request, tmp_path_factory):
    """Arm's inference runners by name, such as `300-22.08.02-ethos-U55-Default-noTA`."""
    wheels = request.config.getoption("--runners")
    if wheels is None:
        pytest.skip("needs --runners")
    folder, found = tmp_path_factory.mktemp("runners"), {}
    for wheel in wheels.glob("*.whl"):
        with ZipFile(wheel) as archive:
            for member in archive.namelist():
                if name := re.search(r"inference_runner-sse-([^/]+)/[^/]+\.axf$", member):
                    found[name[1]] = Path(archive.extract(member, folder))
    assert found, f"no wheel in {wheels} holds a runner"
    return found


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Leave the user's cache alone, where the system lets its place be chosen."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def cli(monkeypatch, capfd):
    """`cli("run", path)` gives the exit status, standard output and standard error."""
    return partial(run_cli, monkeypatch, capfd)


@pytest.fixture
def failures(cli):
    """`failures(path, *options)` gives the checks that `npusim check` fails, by name."""

    def run(*arguments, command="check"):
        finished = cli(command, *arguments, "--json", "-")
        failed = {each["name"]: each for each in finished.json["checks"] if not each["passed"]}
        assert finished.status == bool(failed)
        return failed

    return run
