"""Write TOSA graphs as MLIR, and run them on the TOSA reference model."""

import re
import shutil
import subprocess
import sysconfig
from typing import NamedTuple

import numpy as np
import pytest

_DTYPES = {"i1": bool, "i8": np.int8, "i16": np.int16, "i32": np.int32}


class Value(NamedTuple):
    name: str
    type: str  # such as 1x4x4x8xi8

    @property
    def shape(self):
        return [int(size) for size in self.type.split("x")[:-1]]

    @property
    def element(self):
        return self.type.split("x")[-1]

    @property
    def mlir(self):
        return self.type if self.type.startswith("!") else f"tensor<{self.type}>"


def typed(shape, element):
    return "x".join([*map(str, shape), element])


class Graph:
    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.arguments, self.inputs, self.lines = [], [], []
        self._count = 0

    def values(self, type, low=None, high=None):
        value = Value("", type)
        if value.element == "i1":
            return self.random.random(value.shape) < 0.5
        limits = np.iinfo(_DTYPES.get(value.element, np.int32))
        low, high = limits.min if low is None else low, limits.max if high is None else high
        return self.random.integers(low, high + 1, value.shape).astype(limits.dtype)

    def input(self, type, low=None, high=None, values=None):
        self.arguments.append(Value(f"%arg{len(self.arguments)}", type))
        given = None if values is None else np.array(values, _DTYPES[self.arguments[-1].element])
        self.inputs.append(self.values(type, low, high) if given is None else given)
        return self.arguments[-1]

    def const(self, type, values=None, low=None, high=None):
        values = self.values(type, low, high) if values is None else np.asarray(values)
        return self.op("const", [], type, f"values = dense<{values.tolist()}> : tensor<{type}>")

    def shape(self, *sizes):
        attribute = f"values = dense<{list(sizes)}> : tensor<{len(sizes)}xindex>"
        return self.op("const_shape", [], f"!tosa.shape<{len(sizes)}>", attribute)

    def op(self, name, operands, types, attributes="", regions=()):
        """A region is a function from block arguments, typed as `operands` are, to results."""
        results = [self._value(each) for each in ([types] if isinstance(types, str) else types)]
        carried = operands[1:] if name == "cond_if" else operands
        bodies = ", ".join(self._region(region, carried) for region in regions)
        self.lines.append(
            f'{_names(results)} = "tosa.{name}"({_names(operands)}) {f"({bodies})" * bool(bodies)} '
            f"{{{attributes}}} : ({_types(operands)}) -> ({_types(results)})"
        )
        return results[0] if isinstance(types, str) else results

    def rescale(self, x, element, multiplier, shift, rounding="SINGLE_ROUND", zero_points=(0, 0)):
        wide, count = x.element != "i48", np.size(multiplier)
        operands = [
            self.const(f"{count}x{'i32' if wide else 'i16'}", multiplier),
            self.const(f"{count}xi8", shift),
            self.const(f"1x{x.element}", zero_points[0]),
            self.const(f"1x{element}", zero_points[1]),
        ]
        attributes = (
            f"scale32 = {str(wide).lower()}, rounding_mode = #tosa.rounding_mode<{rounding}>, "
            f"per_channel = {str(count > 1).lower()}, "
            "input_unsigned = false, output_unsigned = false"
        )
        return self.op("rescale", [x, *operands], typed(x.shape, element), attributes)

    def write(self, results, folder):
        """The path of the `.tosa` file."""
        arguments = ", ".join(f"{each.name}: {each.mlir}" for each in self.arguments)
        (folder / "graph.mlir").write_text(
            f"module {{\nfunc.func @main({arguments}) -> ({_types(results)}) {{\n"
            + "\n".join(self.lines)
            + f"\nreturn {_names(results)} : {_types(results)}\n}}\n}}\n"
        )
        _tool(folder, "tosa-translate", "--serialize", "graph.mlir", "-o", "graph.tosa")
        # Vela finds a branch by its block's name, to which the serialiser adds a suffix.
        data = re.sub(
            rb"(.)\0\0\0([\w.]+_region)_bb0",
            lambda found: len(found[2]).to_bytes(4, "little") + found[2] + bytes(4),
            (folder / "graph.tosa").read_bytes(),
            flags=re.DOTALL,
        )
        (folder / "for_vela.tosa").write_bytes(data)
        return folder / "for_vela.tosa"

    def reference(self, results, folder):
        inputs = [f"TosaInput_{number}" for number in range(len(self.inputs))]
        outputs = [f"TosaOutput_{number}" for number in range(len(results))]
        for name, values in zip(inputs, self.inputs, strict=True):
            np.save(folder / name, values)
        files = [f"--{role}_{what}={','.join(name + suffix for name in names)}"
                 for role, names in (("ifm", inputs), ("ofm", outputs))
                 for what, suffix in (("name", ""), ("file", ".npy"))]  # fmt: skip
        _tool(folder, "tosa_reference_model", "--tosa_file=graph.tosa", *files)
        return [np.load(folder / f"{name}.npy") for name in outputs]

    def _value(self, type):
        self._count += 1
        return Value(f"%v{self._count}", type)

    def _region(self, body, carried):
        outer, self.lines = self.lines, []
        arguments = [self._value(each.type) for each in carried]
        results = body(*arguments)
        inner, self.lines = "\n".join(self.lines), outer
        header = ", ".join(f"{each.name}: {each.mlir}" for each in arguments)
        ending = f'"tosa.yield"({_names(results)}) : ({_types(results)}) -> ()'
        return f"{{\n^bb0({header}):\n{inner}\n{ending}\n}}"


def _names(values):
    return ", ".join(value.name for value in values)


def _types(values):
    return ", ".join(value.mlir for value in values)


def _tool(folder, name, *arguments):
    program = shutil.which(name, path=sysconfig.get_path("scripts"))
    if program is None:
        pytest.skip("needs tosa-tools")
    done = subprocess.run([program, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
