import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from firmware_model.runtime.model import ETHOS_U
from firmware_model.tflm.flatbuffer import read_tflite
from tests.support.random_networks import build, random_inputs
from tests.support.reference import run_tflm_many

ON_THE_HOST = {
    "keyword_spotting": [],
    "visual_wake_words": [],
    "image_classification": [],
    "anomaly_detection": [],
    "host_fallback": ["CONV_2D"],
    "fixed_point": ["FIXED_CONV", "FIXED_LRN"],
}


def built(name):
    text = (Path(__file__).parents[2] / "scenarios" / f"{name}.toml").read_text("utf-8")
    return build(tomllib.loads(text)["jobs"][0]["network"])


@pytest.mark.parametrize("name", ON_THE_HOST)
def test_vela_leaves_only_the_intended_layers_on_the_host(name, tmp_path):
    (tmp_path / "net.tflite").write_bytes(built(name))
    options = ["--accelerator-config", "ethos-u55-128", "--output-dir", "."]
    vela = [sys.executable, "-m", "ethosu.vela", "net.tflite", *options]
    subprocess.run(vela, cwd=tmp_path, check=True, capture_output=True)
    graph = read_tflite((tmp_path / "net_vela.tflite").read_bytes()).subgraphs[0]
    assert [operator.name for operator in graph.operators] == [*ON_THE_HOST[name], ETHOS_U]


@pytest.mark.parametrize("name", [name for name in ON_THE_HOST if name != "fixed_point"])
def test_different_inputs_give_different_outputs(name):
    data = built(name)
    first, second = run_tflm_many(data, [random_inputs(data, seed) for seed in (1, 2)])
    assert not np.array_equal(first[0], second[0])
