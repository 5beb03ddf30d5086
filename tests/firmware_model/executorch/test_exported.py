"""Whole programs that ExecuTorch exports, held against its own runtime."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import npusim

torch = pytest.importorskip("torch")
exir = pytest.importorskip("executorch.exir")
runtime = pytest.importorskip("executorch.extension.pybindings.portable_lib")
passes = pytest.importorskip("executorch.exir.passes")
initialising = pytest.importorskip("executorch.exir.passes.init_mutable_pass")
loops = pytest.importorskip("torch._higher_order_ops")


class Forward(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.register_buffer("kept", torch.arange(12.0).reshape(3, 4))
        self.linear = torch.nn.Linear(4, 4)

    def forward(self, x):
        return self.function(self, x)


def remembering(module, x):
    module.kept.add_(x)
    return module.kept.flatten() * 2


def scanning(module, x):
    return loops.scan(lambda total, row: (total + row, total * row), torch.ones(4), x)


UNPLANNED = {"alloc_graph_input": False, "alloc_graph_output": False}
PROGRAMS = {
    "cond": (lambda m, x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)) + x, {}),
    "map": (lambda m, x: loops.map(lambda row: row.sin() * 2, x), {}),
    "scan": (scanning, {}),
    "state": (remembering, {"passes": [initialising.InitializedMutableBufferPass(["kept"])]}),
    "several outputs": (lambda m, x: (*x.split(3, 1), *x.topk(2), x.view(2, 6)), {}),
    "unplanned": (
        lambda m, x: m.linear(x.view(1, 3, 4)).view(12),
        {"memory_planning_pass": passes.MemoryPlanningPass(**UNPLANNED)},
    ),
    "ptd": (lambda m, x: m.linear(x), {"external_constants": True}),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gives_the_outputs_of_executorchs_runtime(name, tmp_path):
    function, options = PROGRAMS[name]
    torch.manual_seed(0)
    with torch.no_grad():
        exported = torch.export.export(Forward(function).eval(), (torch.randn(3, 4),))
    program = exir.to_edge(exported).to_executorch(exir.ExecutorchBackendConfig(**options))
    (path := tmp_path / "model.pte").write_bytes(program.buffer)
    program.write_tensor_data_to_file(str(tmp_path))
    tensors = next(map(str, tmp_path.glob("*.ptd")), None)
    theirs = runtime._load_for_executorch(str(path), tensors)
    ours = npusim.Simulator(path, tensors=tensors)
    for shift in 1, -1, 2:
        x = torch.randn(3, 4) + shift
        result, expected = ours.run([x.numpy()]), theirs.forward([x.clone()])
        assert result.passed and len(result.outputs) == len(expected)
        for output, wanted in zip(result.outputs, expected, strict=True):
            np.testing.assert_allclose(output, wanted.numpy(), rtol=1e-5, atol=1e-5)
    assert ours.estimate().latency_ms > 0


def test_the_manuals_export_gives_a_program_that_passes(tmp_path, monkeypatch):
    pytest.importorskip("executorch.backends.arm.ethosu")
    page = (Path(__file__).parents[3] / "docs/executorch.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    Path("export.py").write_text(page.split("```py\n")[1].split("```")[0])
    subprocess.run([sys.executable, "export.py"], check=True)
    assert npusim.Simulator("model.pte").run().npu.active_cycles > 0
    assert npusim.check("model.pte", platform="infineon-psoc-edge").passed
