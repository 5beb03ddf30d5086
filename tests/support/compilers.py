"""Compile C text with this computer's compilers, with every usual warning as an error."""

import shutil
import subprocess

import pytest

LANGUAGES = {"c": ["gcc", "-std=c99"], "c++": ["g++", "-std=c++11"]}
WARNINGS = "-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror"

needs_compilers = pytest.mark.skipif(not shutil.which("g++"), reason="needs gcc and g++")


def compile_as(language, *arguments):
    command = [*LANGUAGES[language], *WARNINGS, "-x", language, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert (done.returncode, done.stderr) == (0, "")


def printed_by(folder, language, source, *others):
    """Build a program from `source`, and return what it prints."""
    (folder / "main.c").write_text(source)
    compile_as(language, folder / "main.c", *others, "-I", folder, "-o", folder / "main")
    return subprocess.run([folder / "main"], capture_output=True, check=True).stdout
