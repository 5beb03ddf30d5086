"""The manual is held to the product: its commands run, its links lead somewhere."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import jsonschema
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def commands(page):
    """All but those that set a clone up or take minutes, which CI and the benchmarks run."""
    script = "".join(blocks(page, "(?:sh|console)"))
    return re.sub(r"(?m)^(make|pip|python benchmarks/).*\n", "", script)


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if commands(p) or blocks(p, "python")], ids=lambda p: p.name
)
def test_the_commands_and_programs_run(page, tmp_path):
    """A page's blocks run in order, in what a fresh clone has."""
    shutil.copytree(ROOT / "scenarios", tmp_path / "scenarios")
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    # A line that ends "# fails" must end with status 1.
    script = re.sub(r"(?m)^(.*?) +# fails.*$", r"(\1; test $? = 1) || exit 9", commands(page))
    for command in (
        ["bash", "-e", "-c", script],
        [sys.executable, "-c", "".join(blocks(page, "python"))],
    ):
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr


def test_make_demo_prints_what_the_readme_shows(cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    [command] = re.findall(r"^demo:.*\n\t\S+/npusim (.*)", Path("Makefile").read_text(), re.M)
    done = cli(*command.split())
    printed = [line.split() for line in done.out.splitlines()]
    shown = [line.split() for line in blocks(PAGES[0], "text")[0].splitlines() if line != "..."]
    assert done.status == 0 and [line for line in shown if line not in printed] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_architecture_page_names_files_that_exist():
    text = (ROOT / "docs/architecture.md").read_text("utf-8")
    paths = re.findall(r"`((?:npusim|firmware_model)/[\w/.]*)`", text)
    assert paths and [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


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
