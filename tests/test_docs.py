"""The manual is held to the product: its commands run, its links lead somewhere."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import jsonschema
import pytest

from npusim.commands.examples import examples

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FIRST_PAGES = [ROOT / "README.md", ROOT / "docs/tutorial.md"]
STEP_END = "end-of-step"
needs_bash = pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")


def text(page):
    return page.read_text("utf-8")


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text(page))


def runnable(script):
    """Leave out the commands that install or take minutes, which CI and the benchmarks run."""
    return re.sub(r"(?m)^(make|pip|python3 -m venv|source|python benchmarks/).*\n", "", script)


def commands(page):
    return runnable("".join(blocks(page, "(?:sh|console)")))


def run_script(script, folder, environment):
    """Return what it prints. A command that ends "# fails" must end with status 1."""
    script = re.sub(r"(?m)^((?:.*\\\n)*.*?) +# fails.*$", r"(\1; test $? = 1) || exit 9", script)
    return printed_by(["bash", "-e", "-c", script], folder, environment)


def run_steps(page, folder, environment):
    """Run a page's commands, and return how many outputs it shows. Each must be the real one.

    An output is a text block right after the commands. A line of dots stands for any lines.
    """
    steps = re.findall(r"(?ms)^```(?:sh|console)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", text(page))
    script = "".join(f"{runnable(step)}echo {STEP_END}\n" for step, _ in steps)
    printed = run_script(script, folder, environment).split(f"{STEP_END}\n")
    for (step, shown), real in zip(steps, printed, strict=False):
        pattern = r"(?:.*\n)*?".join(map(re.escape, re.split(r"(?m)^\.\.\.\n", shown)))
        assert re.search(f"(?m)^{pattern}", real), f"{step}now prints:\n{real}"
    return sum(bool(shown) for _, shown in steps)


def printed_by(command, folder, environment=None):
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
    return done.stdout


def with_programs_of(folder):
    return os.environ | {"PATH": os.pathsep.join([str(folder), os.environ["PATH"]])}


@pytest.fixture(scope="module")
def example_folder(tmp_path_factory):
    examples(folder := tmp_path_factory.mktemp("examples"))
    return folder


@needs_bash
@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if p not in FIRST_PAGES and (commands(p) or blocks(p, "python"))],
    ids=lambda page: page.name,
)
def test_the_commands_and_programs_run(page, example_folder, tmp_path):
    """A page's blocks run in order, in the folder that `npusim examples` writes."""
    folder = shutil.copytree(example_folder, tmp_path / "demo")
    environment = with_programs_of(sysconfig.get_path("scripts"))
    run_steps(page, folder, environment)
    printed_by([sys.executable, "-c", "".join(blocks(page, "python"))], folder, environment)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A wheel that was built from an sdist, and installed without its dependencies.

    It is None if setuptools is too old to build one, which the extra `test` rules out.
    """
    if not find_spec("setuptools") or int(version("setuptools").split(".")[0]) < 77:
        return None
    folder = tmp_path_factory.mktemp("wheel")
    unwanted = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "tests")
    source = shutil.copytree(ROOT, folder / "source", ignore=unwanted)
    build = "from setuptools.build_meta import build_sdist; build_sdist('..')"
    printed_by([sys.executable, "-c", build], source)
    offline = "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "--no-compile"
    pip = sys.executable, "-m", "pip", "install", *offline, "--target", "site"
    printed_by([*pip, *folder.glob("*.tar.gz")], folder)
    return folder / "site"


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder).as_posix() for path in paths}


def test_the_wheel_has_both_packages_whole_and_the_scenarios(installed):
    if not installed:
        pytest.skip("needs setuptools 77")
    scenarios = {f"scenarios/{name}" for name in files_in(ROOT / "scenarios")}
    assert files_in(ROOT / "npusim") | scenarios == files_in(installed / "npusim")
    assert files_in(ROOT / "firmware_model") == files_in(installed / "firmware_model")


@needs_bash
@pytest.mark.parametrize("page", FIRST_PAGES, ids=lambda page: page.name)
def test_a_newcomers_commands_print_what_the_page_shows(page, installed, tmp_path):
    """They start in an empty folder, with the wheel."""
    environment = with_programs_of(sysconfig.get_path("scripts"))
    if installed:
        environment = with_programs_of(installed / "bin") | {"PYTHONPATH": str(installed)}
    assert run_steps(page, tmp_path, environment) == len(blocks(page, "text")) > 0


def test_make_demo_runs(cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    [command] = re.findall(r"^demo:.*\n\t\S+/npusim (.*)", Path("Makefile").read_text(), re.M)
    assert cli(*command.split()).status == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    def anchors(path):
        headings = re.findall(r"(?m)^#+ (.*)", text(path))
        return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}

    broken = []
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text(page)):
        path = page.parent / (name or page.name)
        if not path.exists() or (anchor and anchor not in anchors(path)):
            broken.append(f"{name}#{anchor}")
    assert broken == []


def test_the_architecture_page_names_files_that_exist():
    paths = re.findall(
        r"`((?:npusim|firmware_model)/[\w/.]*)`", text(ROOT / "docs/architecture.md")
    )
    assert paths and [path for path in paths if not (ROOT / path).exists()] == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    unlisted = [page for page in PAGES[1:] if f"({page.name}" not in text(index)]
    assert unlisted == [index] and "(docs/README.md)" in text(PAGES[0])


def test_the_reference_and_schemas_are_up_to_date(tmp_path):
    subprocess.run([sys.executable, ROOT / "tools/reference.py", tmp_path], check=True)
    assert (tmp_path / "reference.md").read_text("utf-8") == (ROOT / "docs/reference.md").read_text(
        "utf-8"
    )
    for name in ("scenario.schema.json", "platform.schema.json"):
        # Only the keys: how a type is spelled changes with pydantic's release.
        new, old = (
            json.loads((folder / name).read_text())["$defs"] for folder in (tmp_path, ROOT / "docs")
        )
        assert {k: set(v.get("properties", ())) for k, v in new.items()} == {
            k: set(v.get("properties", ())) for k, v in old.items()
        }


@pytest.mark.parametrize(
    ("kind", "folder"), [("scenario", "scenarios"), ("platform", "npusim/config/presets")]
)
def test_the_schema_accepts_what_we_ship_and_no_unknown_key(kind, folder):
    schema = jsonschema.Draft202012Validator(
        json.loads((ROOT / f"docs/{kind}.schema.json").read_text())
    )
    tables = [tomllib.loads(path.read_text("utf-8")) for path in (ROOT / folder).glob("*.toml")]
    for table in tables:
        schema.validate(table)
    assert not schema.is_valid(tables[0] | {"npu_mzh": 1})
