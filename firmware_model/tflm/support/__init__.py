"""Find the host operators that TFLite Micro refuses or gets wrong, without running any."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from firmware_model.runtime.model import COPY, ETHOS_U, Model
from firmware_model.runtime.validation import FAULTS
from firmware_model.tflm.kernels import fixed_point
from firmware_model.tflm.methods import RESOLVER_METHODS
from firmware_model.tflm.resources import resource_findings
from firmware_model.tflm.support import cmsis_nn, scales, shapes, signal
from firmware_model.tflm.support.layer import ABSENT, Layer, Rule
from firmware_model.tflm.support.signatures import type_mismatch
from npusim.findings import Finding, Kind, Severity

__all__ = ["RESOLVER_METHODS", "core_findings", "host_findings"]


def host_findings(model: Model, portable: Container[str] = ()) -> list[Finding]:
    """The operators in `portable` use no kernel of CMSIS-NN's."""
    return _gathered(model, _findings, portable) + resource_findings(model)


def core_findings(model: Model, has_helium: bool, portable: Container[str] = ()) -> list[Finding]:
    return _gathered(model, _helium_findings, portable) if has_helium else []


def _gathered(
    model: Model, findings: Callable[[Layer], list[Finding]], portable: Container[str]
) -> list[Finding]:
    """Return one finding for each operator, type and cause, naming the first such layer."""
    layers: dict[Finding, list[Layer]] = {}
    for subgraph in model.subgraphs:
        for operator in subgraph.operators:
            layer = Layer(operator, subgraph)
            for finding in findings(layer):
                if finding.kind is not Kind.CMSIS_NN or operator.name not in portable:
                    layers.setdefault(finding, []).append(layer)
    return [replace(each, detail=each.detail + _where(alike)) for each, alike in layers.items()]


def _findings(layer: Layer) -> list[Finding]:
    if layer.operator.appended or any(tensor.appended for tensor in layer.inputs):
        detail = "TFLite Micro does not read weights or options that lie after the flatbuffer"
        return [_refusal(detail, "convert the model without buffer offsets")]
    if layer.operator.name in (ETHOS_U, COPY):
        return []
    name = repr(layer.operator.name[:60])[1:-1]
    if name in fixed_point.KERNELS:
        detail = f"{name} is a custom operator, which TFLite Micro does not have"
        fix = "write its kernel, and register it with AddCustom"
        return [Finding(Kind.OPERATORS, Severity.NOTE, detail, fix)]
    if name not in RESOLVER_METHODS:
        fix = "convert the model without it, or write that kernel"
        return [_refusal(f"TFLite Micro has no kernel for {name}", fix)]
    if mismatch := type_mismatch(layer):
        detail = f"TFLite Micro has no kernel for {_subject(layer)} {mismatch.cause}"
        return [_refusal(detail.rstrip(), mismatch.fix)]
    try:
        return list(_broken_rules(layer))
    except FAULTS:
        detail = f"TFLite Micro refuses {_subject(layer)} whose operands do not fit together"
        return [_refusal(detail, "convert the model again")]


def _helium_findings(layer: Layer) -> list[Finding]:
    with suppress(*FAULTS):  # `host_findings` reports operands that do not fit together
        return list(_cmsis_nn_failures(layer, [cmsis_nn.ONE_ROW_ON_HELIUM]))
    return []


def _broken_rules(layer: Layer) -> Iterator[Finding]:
    """Only the first refusal counts, since each rule may rely on those before it."""
    subject = _subject(layer)
    if rule := next(_broken(layer, shapes.RULES + scales.RULES + signal.RULES), None):
        yield _refusal(f"TFLite Micro {_verb(rule)} {subject} {rule.cause}", rule.fix)
        return
    yield from signal.findings(layer)
    if scales.ignores_output_scale(layer):
        detail = f"TFLite Micro ignores the output's scale and zero point in {subject}"
        fix = "check the model's accuracy with `npusim eval`, which computes it in the same way"
        yield Finding(Kind.OPERATORS, Severity.NOTE, detail, fix)
    yield from _cmsis_nn_failures(layer, cmsis_nn.FAILURES)
    for rule in _broken(layer, cmsis_nn.DIFFERENCES):
        detail = f"CMSIS-NN, which boards link, computes {subject} {rule.cause}"
        yield Finding(Kind.CMSIS_NN, Severity.UNCHECKED, detail, rule.fix)


def _cmsis_nn_failures(layer: Layer, rules: Sequence[Rule]) -> Iterator[Finding]:
    for rule in _broken(layer, rules):
        detail = f"CMSIS-NN, which boards link, {_verb(rule)} {_subject(layer)} {rule.cause}"
        fix = f"{rule.fix}; or link TFLite Micro's reference kernel for it"
        yield Finding(Kind.CMSIS_NN, Severity.FAIL, detail, fix)


def _broken(layer: Layer, rules: Sequence[Rule]) -> Iterator[Rule]:
    return (rule for rule in rules if rule.covers(layer) and rule.broken(layer))


def _refusal(detail: str, fix: str) -> Finding:
    return Finding(Kind.OPERATORS, Severity.FAIL, detail, fix)


def _verb(rule: Rule) -> str:
    return "can give wrong values for" if rule.silent else "refuses"


def _subject(layer: Layer) -> str:
    return layer.operator.name if layer.type == ABSENT else f"{layer.type} {layer.operator.name}"


def _where(layers: Sequence[Layer]) -> str:
    """A layer goes by the name of the tensor that it writes."""
    tensors = layers[0].outputs or layers[0].inputs
    name = tensors[0].name[:60] if tensors else ""
    return f" (layer {name!r}{f' and {len(layers) - 1:,} more' if len(layers) > 1 else ''})"
