"""Newlib's own semihosting prints, exits, and uses the files under one folder and no others."""

import os
import shutil

import pytest

import npusim
from tests.support.bare_metal import BOARDS


@pytest.fixture
def folder(built, tmp_path):
    (folder := tmp_path / "files").mkdir()
    shutil.copy(built(BOARDS["corstone-300"], "--specs=rdimon.specs", "hosted.c"), folder)
    (folder / "note.txt").write_text("the note")
    (tmp_path / "outside").write_text("not for it")
    return folder


def answers(folder, words, **options):
    options = {"semihosting_dir": folder, "timeout_s": 30} | options
    booted = npusim.boot(folder / "app.elf", command_line=f"app {words}", **options)
    assert booted.passed and booted.ending.cause == "exit"
    return booted.uart.splitlines()[1:]


@pytest.mark.parametrize("status", [0, 3])
def test_it_gets_its_command_line_and_gives_its_status(cli, folder, status):
    path = folder / "result.json"
    line = f"--command-line=name exit {status}"
    done = cli("boot", folder / "app.elf", line, "--timeout-s=30", "--json", path)
    assert done.out.startswith("name has 2 arguments\n") and done.status == bool(status)
    assert f'"status": {status}' in path.read_text()


def test_files_under_the_folder_can_be_used(folder):
    words = "r note.txt w made a made r made w gone remove gone rename moved r missing"
    assert answers(folder, words) == [
        "note done",
        *["done"] * 2,
        "new! done",
        *["done"] * 3,
        "refused",
    ]
    assert sorted(each.name for each in folder.iterdir()) == ["app.elf", "made", "moved"]
    assert (folder / "made").read_text() == "new!new!"


def test_nothing_outside_the_folder_can_be_used(folder):
    outside = folder.parent / "outside"
    (folder / "link").symlink_to(outside)
    (folder / "up").symlink_to("..")
    os.mkfifo(folder / "pipe")
    words = f"r ../outside r {outside} r link w link w up/new remove ../outside rename ../new"
    assert answers(folder, f"{words} r pipe system true") == ["refused"] * 9
    assert outside.read_text() == "not for it" and not (folder.parent / "new").exists()


def test_its_own_inputs_can_only_be_read(folder):
    (folder / "alias").hardlink_to(folder / "app.elf")
    before = {each: each.read_bytes() for each in folder.iterdir()}
    words = "w app.elf a alias r+ note.txt remove note.txt rename other r note.txt"
    seen = answers(folder, words, data=f"{folder}/note.txt@0x90000000")
    assert seen == [*["refused"] * 5, "note done"]
    assert before == {each: each.read_bytes() for each in folder.iterdir()}


def test_without_a_folder_there_are_no_files(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert answers(folder, "r note.txt w new", semihosting_dir=None) == ["refused"] * 2
