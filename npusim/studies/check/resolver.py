"""The operators that a user's firmware registers, and whether they are all that a model needs."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

from firmware_model.runtime.model import ETHOS_U, Model, Operator, Subgraph
from firmware_model.tflm.support import RESOLVER_METHODS
from npusim.errors import BadInput
from npusim.files import read_bytes
from npusim.findings import Finding, Kind, unchecked, verdict
from npusim.formats.c_array import code_of
from npusim.models.workload import Workload
from npusim.simulator.findings.operators import check_operators

_LARGEST_SOURCE_BYTES = 64 << 20
_FILE_NAME = re.compile(r".*[/\\].*|.*\.(c|cc|cpp|cxx|h|hh|hpp|ino|inc|txt|csv)", re.IGNORECASE)
_CALL = re.compile(r"(?:\.|->)\s*+(Add\w++)\s*+\(([^;]{0,200})")
_CAPACITY = re.compile(r"MicroMutableOpResolver\s*+<\s*+(\w++)\s*+>")
_ALL_OPERATORS = re.compile(r"AllOpsResolver\s++\w++\s*+[;({=]|new\s++[\w:]*AllOpsResolver")
_INCLUDE_GUARD = re.compile(r"#\s*+ifndef\s++(\w++)\s++#\s*+define\s++\1\b")
_VARIANT = re.compile(r"Register_\w+?_(INT8_INT16|INT8|INT16|INT4)(?:REF)?\s*\(")
# The types that a variant such as Register_CONV_2D_INT8() takes, in the words of `_types`.
_VARIANT_TYPES = {
    "INT8": "int8",
    "INT16": "int16",
    "INT4": "int8 with int4 weights",
    "INT8_INT16": "int8 with int16 outputs",
}


def _spelling(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower().removeprefix("builtinoperator_"))


# A list may name an operator, its method, or that method without "Add".
_BY_SPELLING = {
    _spelling(form): name
    for name, method in RESOLVER_METHODS.items()
    for form in (method.removeprefix("Add"), method, name)
}
_BY_METHOD = {method: name for name, method in RESOLVER_METHODS.items()}


@dataclass(frozen=True)
class Resolver:
    operators: Mapping[str, str | None]  # with the one type that its kernel takes, or None
    is_typed_list: bool = False  # so a name that is not known may be a slip
    capacity: int | None = None  # given only if there are more calls than it has room for
    doubt: str = ""  # why the firmware may register less than this

    def has(self, kernel: str) -> bool:
        """An ExecuTorch operator that is named without its overload stands for all of them."""
        return kernel in self.operators or kernel.partition(".")[0] in self.operators


def read_resolver(given: str | Path) -> Resolver:
    """Read the operators from a list of names, or from the file that `given` names."""
    if isinstance(given, Path) or _names_file(given):
        text = code_of(read_bytes(Path(given), _LARGEST_SOURCE_BYTES))
        if ";" in text and "(" in text:
            return _from_source(text, str(given))
        given = re.sub(r"#.*", "", text)
    words = (word.removeprefix("resolver.") for word in re.findall(r"[\w:.-]+", given))
    names = dict.fromkeys(_BY_SPELLING.get(_spelling(word), word) for word in words)
    if not names:
        raise BadInput("--operators names none; write CONV_2D,PAD or the firmware's source file")
    return Resolver(names, is_typed_list=True)


def check_registered(workload: Workload, resolver: Resolver) -> list[Finding]:
    """This replaces `check_operators`. An operator that the runtime lacks may be the user's."""
    runtime = workload.runtime
    needed, has = runtime.kernel_names(workload.model), resolver.operators
    own = {name for name in needed if runtime.lacks(name) and resolver.has(name)}
    if resolver.is_typed_list and runtime is workload.tflite_runtime:
        _refuse_slips(has.keys() - RESOLVER_METHODS.keys() - own, set(needed) - set(has))
    general, *others = check_operators(replace(workload, model=_without(workload.model, own)))
    problems = list(_problems(workload.model, needed, resolver))
    if supplied := sorted(own):
        detail = f"the firmware's own kernels are taken on trust: {', '.join(supplied)}"
        others.append(unchecked(Kind.OPERATORS, detail))
    if resolver.doubt:
        others.append(unchecked(Kind.OPERATORS, resolver.doubt))
    if not general.passed:
        return [replace(general, detail="; ".join([*problems, general.detail])), *others]
    if not problems:
        detail = f"the firmware registers all that it needs: {', '.join(needed) or 'none'}"
        return [verdict(Kind.OPERATORS, True, detail), *others]
    lines = runtime.registration(needed)
    fix = "register these in the firmware"
    return [verdict(Kind.OPERATORS, False, "; ".join(problems), fix, *lines), *others]


def _names_file(text: str) -> bool:
    # `Path.is_file` would raise an error for a list that is too long to be a file's name.
    return len(text) < 1000 and bool(_FILE_NAME.fullmatch(text) or os.path.isfile(text))  # noqa: PTH113


def _from_source(code: str, file: str) -> Resolver:
    if declared := _ALL_OPERATORS.search(code):
        return Resolver(dict.fromkeys(RESOLVER_METHODS), doubt=_doubt(code, [declared]))
    matches = list(_CALL.finditer(code))
    calls = [call for match in matches if (call := _registered(match[1], match[2]))]
    if not calls:
        raise BadInput(
            f"{file}: it has no call such as resolver.AddConv2D(); give the file that has"
        )
    doubt = _doubt(code, matches)
    capacity = None if doubt else _capacity(code)
    if capacity is None or len(calls) <= capacity:
        return Resolver(dict(calls), doubt=doubt)
    return Resolver(dict(calls[:capacity]), capacity=capacity)


def _doubt(code: str, registrations: list[re.Match[str]]) -> str:
    before = _INCLUDE_GUARD.sub("", code[: registrations[0].start()], count=1)
    between = code[registrations[0].start() : registrations[-1].end()]
    depth = len(re.findall(r"#\s*+if", before)) - len(re.findall(r"#\s*+endif", before))
    if depth > 0 or re.search(r"#\s*+(if|el)", between):
        return "the resolver's file has #if, and what is under one is taken to be compiled in"
    if len(_CAPACITY.findall(code)) + len(_ALL_OPERATORS.findall(code)) > 1:
        return "the file has several resolvers, and their operators are counted together"
    return ""


def _registered(method: str, arguments: str) -> tuple[str, str | None] | None:
    if method in _BY_METHOD:
        variant = _VARIANT.search(arguments)
        return _BY_METHOD[method], _VARIANT_TYPES[variant[1]] if variant else None
    if method in ("AddCustom", "AddBuiltin"):
        if "ETHOSU" in arguments:
            return ETHOS_U, None
        if named := re.match(r'\s*"([^"]+)"|[\s\w:]*BuiltinOperator_(\w+)', arguments):
            return named[1] or named[2], None
    return None


def _capacity(code: str) -> int | None:
    """None unless the file has one resolver, and says how large it is."""
    sizes = _CAPACITY.findall(code)
    if len(sizes) != 1:
        return None
    defined = re.search(rf"\b{sizes[0]}[\s=({{]++(\d{{1,9}})[uUlL]*+[ \t)}}]*+[;,\r\n]", code)
    if literal := re.match(r"\d{1,9}", sizes[0]):
        return int(literal[0])
    return int(defined[1]) if defined else None


def _refuse_slips(unknown: set[str], missing: set[str]) -> None:
    """A name that nothing needs does no harm, unless it was meant for one that is missing."""
    for name in sorted(unknown) if missing else ():
        if nearest := get_close_matches(name.upper(), missing, n=1, cutoff=0.8):
            raise BadInput(f"--operators: there is no '{name:.60}'; did you mean '{nearest[0]}'?")


def _problems(model: Model, needed: list[str], resolver: Resolver) -> Iterator[str]:
    if missing := [name for name in needed if not resolver.has(name)]:
        full = f", as its resolver has room for only {resolver.capacity}"
        why = full if resolver.capacity else ""
        yield f"the firmware does not register {', '.join(missing)}{why}"
    used = {
        (operator.name, _types(graph, operator))
        for graph in model.subgraphs
        for operator in graph.operators
        if resolver.operators.get(operator.name) and operator.inputs
    }
    for name, dtype in sorted(used):
        if (only := resolver.operators[name]) != dtype:
            yield f"the firmware registers {name} for {only} only, and the model has it in {dtype}"


def _types(graph: Subgraph, operator: Operator) -> str:
    operands = [graph.tensors[index] for index in operator.inputs if index >= 0]
    data = operands[2 if operator.name == "TRANSPOSE_CONV" else 0].dtype.name
    if any(tensor.stored_as == "int4" for tensor in operands):
        return f"{data} with int4 weights"
    result = graph.tensors[operator.outputs[0]].dtype.name
    return data if result == data else f"{data} with {result} outputs"


def _without(model: Model, kernels: set[str]) -> Model:
    names = kernels | {kernel.partition(".")[0] for kernel in kernels}
    graphs = (
        replace(graph, operators=tuple(op for op in graph.operators if op.name not in names))
        for graph in model.subgraphs
    )
    return replace(model, subgraphs=tuple(graphs))
