"""Compile with Vela as a user would, and damage models on purpose."""

import subprocess
import sys
from dataclasses import replace

import numpy as np

from firmware_model.runtime.model import Model
from firmware_model.tflm.flatbuffer import read_tflite
from firmware_model.tflm.writer import write_tflite


def saved(folder, model, name="model.tflite"):
    (folder / name).write_bytes(write_tflite(model) if isinstance(model, Model) else model)
    return folder / name


def vela(source, npu, *options):
    """With Vela's own defaults, and no debug database."""
    folder = source.parent / "-".join([npu, *options]).replace("/", "")
    command = [sys.executable, "-m", "ethosu.vela", source, "--accelerator-config", npu, *options]
    subprocess.run([*command, "--output-dir", folder], check=True, capture_output=True)
    return next(folder.glob(f"{source.stem}_vela.*"))


def with_constant_changed(model_bytes, layer, operand, change):
    """`change` alters, in place, the flat values of one input of one operator."""
    model = read_tflite(model_bytes)
    graph = model.subgraphs[0]
    tensors, index = list(graph.tensors), graph.operators[layer].inputs[operand]
    values = np.frombuffer(tensors[index].data, tensors[index].dtype).copy()
    change(values)
    tensors[index] = replace(tensors[index], data=values.tobytes())
    return write_tflite(Model((replace(graph, tensors=tuple(tensors)), *model.subgraphs[1:])))
