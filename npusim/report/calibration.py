"""The tables of `npusim calibrate`."""

from collections.abc import Iterator

from rich.console import Console

from npusim.report.console import checks_table, show, table
from npusim.report.wording import milliseconds, shortened
from npusim.studies.calibrate.measurements import Metric
from npusim.studies.calibrate.records import Calibration, FittedRow, FittedValue


def print_calibration(console: Console, calibration: Calibration) -> None:
    headers = ("model", "", "measured>", "before>", "error>", "after>", "error>")
    models = {each.measurement.model for each in calibration.rows}
    parts = 1 if len({model.name for model in models}) == len(models) else 2
    rows = (_measurement_row(each, parts) for each in calibration.rows)
    show(console, table("Measurements", headers, rows))
    for system in calibration.systems:
        title = f" for {', '.join(system.npus)}" if len(calibration.systems) > 1 else ""
        columns = ("parameter", "before>", "after>", "unit", "")
        show(console, table(f"Parameters{title}", columns, map(_value_row, system.values)))
    show(console, table("", (), _summary(calibration)))
    show(console, checks_table(check for check in calibration.checks if not check.passed))


def _measurement_row(each: FittedRow, parts: int) -> list[str]:
    """The model is named by the last `parts` of its path."""
    measurement = each.measurement
    is_time = measurement.metric is Metric.LATENCY_MS

    def figure(value: float) -> str:
        return milliseconds(value) if is_time else f"{value:,.0f}"

    name = "/".join(measurement.model.parts[-parts:])
    label = [shortened(name, 32), *(value for _, value in measurement.platform)]
    row = [" ".join(label), measurement.metric.replace("_", " "), figure(measurement.value)]
    for estimate in (each.before, each.after):
        row += [figure(estimate), f"{each.error_percent(estimate):+.1f}%"]
    return row


def _value_row(each: FittedValue) -> list[str]:
    parameter = each.parameter
    after = "" if each.value is None else f"{each.value:,g}"
    remark = each.remark if each.determined else f"not determined: {each.remark}"
    return [parameter.name, f"{parameter.start:,g}", after, parameter.unit, remark]


def _summary(calibration: Calibration) -> Iterator[tuple[str, str]]:
    errors = "{:g}% median, {:g}% worst"
    yield "Error before", errors.format(*calibration.error_before_percent)
    yield "Error after", errors.format(*calibration.error_after_percent)
    for system in calibration.systems:
        if system.expected_error_percent and calibration.platform_file:
            yield "On other models", "expect " + errors.format(*system.expected_error_percent)
        elif calibration.platform_file:
            evidence = "fitted only" if system.claim else "unmeasured"
            yield "On other models", f"not known; runs will call this platform {evidence}"
    yield from (("Note", note) for note in calibration.notes)
    yield "Written to", calibration.platform_file or "no file, since a check failed"
