import re
import subprocess
import sys

from npusim.models import vela_process
from npusim.models.vela_database import read_origins
from tests.firmware_model.tflm.graphs import single, tensor
from tests.support.builds import saved, vela

NPU = "ethos-u55-128"


def test_it_builds_what_vela_builds_and_writes_only_the_tables_that_are_read(tmp_path):
    value = tensor((1, 4, 4, 8), "int8", 0.05)
    source = saved(tmp_path, single("RELU", [value], [value]))
    theirs = vela(source, NPU, "--enable-debug-db")
    options = "--accelerator-config", NPU, "--enable-debug-db", "--output-dir", tmp_path
    command = [sys.executable, "-uP", vela_process.__file__, source, *options]
    subprocess.run(command, check=True, capture_output=True)
    assert (tmp_path / theirs.name).read_bytes() == theirs.read_bytes()
    ours, whole = ((each / "model_debug.xml").read_text() for each in (tmp_path, theirs.parent))
    assert sorted(re.findall(r'<table name="(\w+)"', ours)) == ["optimised", "queue", "source"]
    assert read_origins(ours) == read_origins(whole) != []
