"""`npusim check`"""

import typer

from npusim.cli import options


def command(
    target: options.TargetArgument,
    platform: options.PlatformOption = None,
    npu: options.NpuOption = None,
    memory_mode: options.MemoryModeOption = None,
    assignments: options.SetOption = None,
    json_path: options.JsonOption = None,
) -> None:
    """Say whether a model will run on a board and, if not, what fixes it."""
    from npusim.report.check import check_json, print_checked
    from npusim.report.console import terminal
    from npusim.studies.check import check
    from npusim.workload.target import Target

    settings = options.settings_of(platform, npu, memory_mode, assignments)
    chosen = Target.of(target).with_settings(settings)
    options.check_apart({"--json": json_path}, [target, *chosen.named_paths()])
    checked = check(chosen)
    options.write_json(json_path, check_json(checked))
    if json_path != options.STANDARD_STREAM:
        print_checked(terminal(), checked)
    raise typer.Exit(0 if checked.passed else 1)
