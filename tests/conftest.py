from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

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


@pytest.fixture(scope="session")
def corpus(request):
    path = request.config.getoption("--corpus")
    if path is None:
        pytest.skip("needs --corpus")
    return path.resolve()
