"""The tables of `npusim eval`."""

from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table

from npusim.config.platform import NO_NPU
from npusim.counts import counted
from npusim.findings import Kind, Severity
from npusim.report.console import answer_first, checks_table, show, table, table_without
from npusim.report.wording import names_of, percent, shape_text, shortened
from npusim.studies.evaluate.dataset import Clips
from npusim.studies.evaluate.reading import TOP, Form
from npusim.studies.evaluate.records import Evaluated

_MOST_ROWS = 15
_WIDEST_MATRIX = 12  # classes
_SCORES = {
    Form.SIGMOID: "the sigmoid",
    Form.VALUE: "the output",
    Form.ERROR: "the mean squared error between input and output",
}
_CLIP_SCORES = {"last": "its last step", "max": "its highest step", "mean": "its steps' mean"}


def print_evaluation(console: Console, evaluated: Evaluated) -> None:
    totals = evaluated.totals
    asked = Kind.ACCURACY, Kind.BASELINE
    with answer_first(console, _answer(evaluated), evaluated.passed):
        show(console, checks_table(c for c in evaluated.checks if not c.passed or c.kind in asked))
        show(console, table("Summary", (), summary(evaluated)))
        if totals["baseline"]:
            show(console, _changes_table(totals["baseline"]["changed"]))
        show(console, _confusion_table(totals))
        show(console, _samples_table(evaluated.first_samples, totals["count"]))


def _answer(evaluated: Evaluated) -> str:
    totals = evaluated.totals
    count, top1, auc = totals["count"], totals["top1"], totals["auc"]
    samples = counted(count, "sample")
    if top1 is not None:
        found = f"is right on {top1:.1%} of {samples}"
    elif auc is not None:
        found = f"has an AUC of {auc:.4f} on {samples}"
    else:
        found = f"ran on {samples}, with no accuracy to give"
    failed = names_of(evaluated.checks, Severity.FAIL)
    return f"{totals['name']} {found}." + f"\nFailed: {failed}." * bool(failed)


def _first_rows(title: str, shown: int, count: int) -> str:
    return title if count <= shown else f"{title} (the first {shown} of {count:,})"


def _samples_table(samples: Sequence[dict[str, Any]], count: int) -> Table:
    extras = {key: form for key, form in (("steps", ","), ("score", ".6g")) if key in samples[0]}
    rows = (
        (
            shortened(sample["name"], 40),
            " ".join(sample["crc32"]),
            *("" if sample[key] is None else format(sample[key], f) for key, f in extras.items()),
            ", ".join(map(str, sample["top_classes"])),
            "" if sample["label"] is None else sample["label"],
        )
        for sample in samples
    )
    headers = "sample", "crc32", *(f"{key}>" for key in extras), "top classes", "label>"
    hidden = ["label>"] * all(sample["label"] is None for sample in samples)
    return table_without(hidden, _first_rows("Samples", len(samples), count), headers, list(rows))


def _confusion_table(totals: dict[str, Any]) -> Table:
    def named(number: int) -> str:
        names = totals["class_names"]
        return f"{number} {names[number]:.12}" if names else str(number)

    matrix, mistakes = totals["confusion"], totals["mistakes"]
    if matrix and len(matrix) <= _WIDEST_MATRIX:
        headers = "label", *(f"{number}>" for number in range(len(matrix))), "right>"
        rows = (
            (named(n), *(count or "." for count in row), percent(row[n] / sum(row)))
            for n, row in enumerate(matrix)
            if any(row)
        )
        return table("Confusion (a column for each predicted class)", headers, rows)
    pairs = ((named(m["label"]), named(m["predicted"]), m["count"]) for m in mistakes[:_MOST_ROWS])
    title = _first_rows("Commonest mistakes", _MOST_ROWS, len(mistakes))
    return table(title, ("label", "predicted", "samples>"), pairs)


def _changes_table(changed: Sequence[dict[str, Any]]) -> Table:
    rows = (
        (
            shortened(each["name"], 40),
            *(each[key] for key in ("label", "before", "after")),
            {each["before"]: "now wrong", each["after"]: "now right"}.get(each["label"], "wrong"),
        )
        for each in changed[:_MOST_ROWS]
    )
    title = _first_rows("Samples whose class changed", _MOST_ROWS, len(changed))
    return table(title, ("sample", "label>", "before>", "after>", ""), rows)


def summary(evaluated: Evaluated) -> Iterator[tuple[str, str]]:
    totals = evaluated.totals
    count, npu = totals["count"], totals["npu"]
    yield "model", f"{totals['name']} on {'the CPU' if npu == NO_NPU else npu}"
    if totals["clips"] == Clips.EACH:
        how = _CLIP_SCORES.get(totals["clip_score"])
        yield "clips", f"{count:,}" + f", each scored by {how}" * bool(how)
    else:
        yield "samples", f"{count:,}" + ", the steps of one clip" * (totals["clips"] == Clips.ONE)
    yield from (("first input", text) for text in dict.fromkeys(totals["inputs"]))
    for output in totals["outputs"]:
        name = shortened(output["name"], 40)
        yield "output", f"{name}: {output['dtype']} {shape_text(output['shape'])}"
    if score := _SCORES.get(totals["scores"]):
        cutoff = totals["cutoff"]
        yield "score", score + ("" if cutoff is None else f"; above {cutoff:g} is class 1")
    if totals["labels"]:
        yield "labels", totals["labels"]
    has_few_classes = totals["confusion"] and len(totals["confusion"]) <= TOP
    for title, share in [("top-1", totals["top1"]), ("top-5", totals["top5"])]:
        if share is not None and not (title == "top-5" and has_few_classes):
            yield title, f"{share:.2%} ({round(share * count):,} of {count:,})"
    if totals["auc"] is not None:
        yield "AUC", f"{totals['auc']:.4f}"
    if reference := totals["reference"]:
        yield from _reference_rows(reference)
    if baseline := totals["baseline"]:
        yield "baseline", f"{baseline['outputs_changed']:,} of {count:,} samples' outputs changed"
    yield from (("note", text) for text in evaluated.notes)


def _reference_rows(reference: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "reference", reference["name"]
    if (cost := reference["top1_cost"]) is not None:
        points = f"{'gains' if cost < 0 else 'loses'} {100 * abs(cost):.2f} points"
        yield "  its top-1", f"{reference['top1']:.2%}, so the model {points}"
    if (cost := reference["auc_cost"]) is not None:
        points = f"{'gains' if cost < 0 else 'loses'} {abs(cost):.4f}"
        yield "  its AUC", f"{reference['auc']:.4f}, so the model {points}"
    if reference["agreement"] is not None:
        yield "  same class", f"for {reference['agreement']:.2%} of the samples"
    if reference["rmse"] is not None:
        yield "  RMSE", f"{reference['rmse']:.4g} between their outputs, in real units"
