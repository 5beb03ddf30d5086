"""Check a model for a board and, if it is ready, make the files that its firmware needs."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from firmware_model.executorch.method import Method
from firmware_model.executorch.spec import pool_bytes
from npusim.arch.areas import Area
from npusim.config.platform import GENERATED, LITERT, TFLM_CMSIS_NN
from npusim.config.platform_files import preset_names
from npusim.config.tables import flattened
from npusim.errors import BadInput
from npusim.findings import Finding, Kind, note, unchecked, verdict
from npusim.inputs import Source
from npusim.models.fitting import Build, compile_to_fit
from npusim.models.needs import needs_of
from npusim.models.vela import Compiled
from npusim.result.records import Result
from npusim.simulator.cache import Cache
from npusim.simulator.loader import Design, Setup, build, settle
from npusim.simulator.simulator import Simulator
from npusim.simulator.target import Target
from npusim.studies.check import check_design
from npusim.studies.export import headers, records
from npusim.studies.export.readme import readme
from npusim.studies.export.records import VELA_INI, Exported, Kit, VelaRun
from npusim.studies.export.vector import Tried, revealing_input, try_input

_NOT_REPEATED = ("preset", "npu", "memory_mode", "optimise", "vela_options")
_CHOSEN = "chosen to show mistakes"
_VECTOR = "test vector"


def export_target(target: Target, folder: Path, given: Sequence[Source] = ()) -> Exported:
    """`given` takes the place of the job's own inputs. Nothing is written here."""
    cache = Cache()
    setup = settle(target, cache)
    if len(setup.files) > 1:
        raise BadInput(f"{target.name}: it has several jobs; export one model at a time")
    if (runtime := setup.platform.runtime) in (GENERATED, LITERT):
        on_micro = target.on_own_core(0).with_settings(
            {"jobs.0.core": "", "platform.runtime": TFLM_CMSIS_NN}
        )
        exported = export_target(on_micro, folder, given)
        detail = f"the files are for TFLite Micro, where this platform's runtime is '{runtime}'"
        return replace(exported, findings=[*exported.findings, note(Kind.PLATFORM, detail)])
    wanted = setup.files[0].build
    built = {wanted: compile_to_fit(wanted)} if wanted else {}
    design = build(setup, cache, built)
    # The exported array is aligned, however the one that was given is declared.
    [workload] = [replace(each, array=None) for each in design.workloads]
    design = replace(design, workloads=[workload])
    if workload.file.bare or not workload.runtime.arena_use:
        raise BadInput(
            f"{workload.source}: neither TFLite Micro nor ExecuTorch can load this file; "
            "export the .tflite or .pte"
        )
    checked = check_design(design)
    if not checked.passed:
        return Exported(checked, checked.findings, folder)
    result, notes, tried = _test_vector(design, given)
    of_run = [each for each in result.checks if not each.passed or each.kind is Kind.EXPECTED]
    if not result.passed or not tried:
        return Exported(checked, [*checked.findings, *of_run], folder)
    findings = [
        *checked.findings,
        *of_run,
        *_vector_findings(tried, is_chosen=_is_ours(design, given)),
    ]
    needs, model = needs_of(workload, setup.platform.has_helium), workload.model
    arena_bytes = needs[Area.ARENA].needed_bytes
    kit = Kit(
        workload,
        setup.platform,
        tried.inputs,
        notes,
        result.outputs,
        arena_bytes,
        needs[Area.FAST_SCRATCH].needed_bytes,
        pool_bytes(model, arena_bytes) if isinstance(model, Method) else {},
        workload.runtime.kernel_names(model),
        _vela_run(wanted, built[wanted]) if wanted else None,
        list(_options(setup)),
    )
    texts = {
        records.MODEL: headers.model_header(kit),
        records.TEST_VECTOR: headers.vector_header(kit),
        records.CONFIG: headers.config_header(kit),
        records.README: readme(kit, findings),
    }
    files = {name: text.encode(errors="replace") for name, text in texts.items()}
    return Exported(
        checked, findings, folder, kit, {**files, **(kit.vela.files if kit.vela else {})}
    )


def _is_ours(design: Design, given: Sequence[Source]) -> bool:
    """Whether the input is left to us. A bundled program brings its own."""
    [job], [workload] = design.setup.scenario.jobs, design.workloads
    return not (len(given) or job.input or job.expected or workload.model.bundled)


def _test_vector(design: Design, given: Sequence[Source]) -> tuple[Result, list[str], Tried | None]:
    """The run is on a board of its own, so no state is left over from the trials."""
    trials = Simulator(design)
    if _is_ours(design, given):
        tried = revealing_input(trials)
        return Simulator(design).run(tried.inputs or None), [_CHOSEN] * len(tried.inputs), tried
    result = Simulator(design).run(given or None)
    inputs = trials.inputs_of(0, given or None)
    return result, list(result.input_notes), try_input(trials, inputs) if result.passed else None


def _vector_findings(tried: Tried, *, is_chosen: bool) -> Iterator[Finding]:
    if tried.shown:
        yield verdict(Kind.INPUTS, True, f"it would show: {'; '.join(tried.shown)}", item=_VECTOR)
    if tried.hidden:
        detail = f"the test vector does not show {'; '.join(tried.hidden)}"
        fix = "give --input a real sample on which the model is unsure"
        fix += ", or name no input, so that npusim chooses" * (not is_chosen)
        yield unchecked(Kind.INPUTS, detail, fix, item="blind spots")


def _vela_run(wanted: Build, compiled: Compiled) -> VelaRun:
    source = f"source.{wanted.suffix}"
    command = ["vela", source, *compiled.arguments, "--config", VELA_INI, "--output-dir", "."]
    files = {source: wanted.source, VELA_INI: wanted.options.ini.encode()}
    return VelaRun(version("ethos-u-vela"), command, files, "source_vela.tflite")


def _options(setup: Setup) -> Iterator[str]:
    keys, platform = setup.stated, setup.platform
    if preset := str(keys.get("preset", "")):
        is_file = preset.lower() not in preset_names()
        yield from ("--platform", str(Path(preset).absolute()) if is_file else preset)
    yield from ("--npu", platform.npu)
    if "memory_mode" in keys:
        yield from ("--memory-mode", str(keys["memory_mode"]))
    others = {key: value for key, value in keys.items() if key not in _NOT_REPEATED}
    for key, value in flattened(others, "platform.").items():
        yield from ("--set", f"{key}={json.dumps(value)}")
    if method := setup.scenario.jobs[0].method:
        yield from ("--method", method)
