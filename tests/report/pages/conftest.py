import json

import pytest

from tests.support.browser import Reader, chromium


@pytest.fixture(scope="package")
def _tab():
    """It ends with these tests, since playwright keeps an event loop running until then."""
    with chromium() as browser:
        yield Reader(browser)


@pytest.fixture
def reader(_tab):
    _tab.problems.clear()
    yield _tab
    assert _tab.problems == []


@pytest.fixture
def read(cli, reader, tmp_path):
    """`read("run", path)` opens the command's page, and gives its JSON."""

    def run(*arguments, theme="light"):
        page, document = tmp_path / "page.html", tmp_path / "page.json"
        run.finished = cli(*arguments, "--html", page, "--json", document)
        reader.open(page, theme)
        return json.loads(document.read_text())

    return run
