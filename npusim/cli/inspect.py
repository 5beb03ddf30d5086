"""`npusim inspect`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from npusim.cli import options, remark
from npusim.files import Outputs


def command(
    target: options.TargetArgument,
    disassemble: Annotated[
        bool, Option("--disassemble", help="List every command, compiling first if need be.")
    ] = False,
    platform: options.PlatformOption = None,
    npu: options.NpuOption = None,
    memory_mode: options.MemoryModeOption = None,
    assignments: options.SetOption = None,
    save: Annotated[
        Path | None, Option(metavar="FILE", help="Write the model that is shown, as a binary.")
    ] = None,
    json_path: options.JsonOption = None,
) -> None:
    """Show what a model holds and needs. With an NPU or platform, as compiled for it."""
    from dataclasses import replace

    from npusim.report.console import terminal
    from npusim.report.inspection import print_inspection
    from npusim.simulator.cache import Cache
    from npusim.simulator.loader import build, read_model, settle
    from npusim.simulator.target import Target
    from npusim.studies.inspection import inspect

    settings = options.settings_of(platform, npu, memory_mode, assignments)
    with Outputs({"--json": json_path, "--save": save}) as outputs:
        chosen = Target.of(target).with_settings(settings)
        scenario, cache = chosen.scenario(), Cache()
        chosen.check_paths(scenario)
        names_platform = any(
            k.startswith("platform.") for k, v in settings.items() if v is not None
        )
        if disassemble or names_platform:
            workloads = build(settle(chosen, cache), cache).workloads
            for each in workloads:
                if names_platform and each.came_compiled:
                    remark(
                        f"{each.source} is already compiled for {each.compiled_for}; shown as it is"
                    )
        else:
            files = [
                (job, read_model(job, chosen, scenario.limits, cache)) for job in scenario.jobs
            ]
            workloads = [replace(file, name=job.name or file.name) for job, file in files]
        findings = [inspect(workload, with_commands=disassemble) for workload in workloads]
        if save:
            outputs.write(save, workloads[0].binary)
            if len(workloads) > 1:
                remark(f"--save wrote only the first job's model, {workloads[0].name}")
        options.write_json(
            outputs, json_path, findings[0] | ({"jobs": findings} if len(findings) > 1 else {})
        )
    if not outputs.takes_standard_output:
        for found in findings:
            print_inspection(terminal(), found)
