"""Hold an evaluation against an earlier one's JSON, sample by sample."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from npusim.errors import BadInput
from npusim.files import decode_text, read_bytes
from npusim.findings import Finding, Kind, verdict
from npusim.result.document import SCHEMA
from npusim.studies.evaluate.run import Evaluation

_LARGEST_BYTES = 1 << 30
_Share = Annotated[float, Field(ge=0, le=1, strict=True)]


class _Sample(BaseModel):
    name: str
    crc32: list[str]
    top_classes: list[int]
    label: int | None


class _Recorded(BaseModel):
    schema_number: int = Field(alias="schema")
    samples: list[_Sample]
    top1: _Share | None
    auc: _Share | None = None


class Baseline:
    def __init__(self, path: Path) -> None:
        text = decode_text(read_bytes(path, _LARGEST_BYTES, replaceable_by="--json"), path)
        try:
            recorded = _Recorded.model_validate_json(text)
        except ValidationError:
            raise BadInput(f"{path}: not a whole result of `npusim eval --json`") from None
        if recorded.schema_number != SCHEMA:
            raise BadInput(f"{path}: has schema {recorded.schema_number}; write it anew")
        if recorded.top1 is None and recorded.auc is None:
            raise BadInput(f"{path}: has no accuracy to compare with; write it anew with labels")
        self._path, self._top1, self._auc = path, recorded.top1, recorded.auc
        self._samples = {sample.name: sample for sample in recorded.samples}
        self._changed: list[dict[str, Any]] = []
        self._other_outputs = 0

    def check_samples(self, evaluation: Evaluation) -> None:
        """Accuracy on other samples or labels says nothing about a change to the model."""
        fix = "a baseline must be of the same data set, so write it anew"
        dataset = evaluation.dataset
        if len(self._samples) != dataset.count:
            counts = f"{len(self._samples):,} samples, and the data set has {dataset.count:,}"
            raise BadInput(f"{self._path}: has {counts}; {fix}")
        for number, label in enumerate(evaluation.truth.labels):
            before = self._samples.get(name := dataset.name(number))
            if not before or before.label != label:
                raise BadInput(f"{self._path}: has no sample {name} with the label {label}; {fix}")

    def add(self, sample: Mapping[str, Any]) -> None:
        before = self._samples[sample["name"]]
        self._other_outputs += before.crc32 != sample["crc32"]
        for old, new in zip(before.top_classes[:1], sample["top_classes"], strict=False):
            if old != new:
                self._changed.append(
                    {"name": before.name, "label": before.label, "before": old, "after": new}
                )

    def check(self, top1: float | None, auc: float | None) -> Finding:
        """AUC is judged only where a run has no top-1."""
        if top1 is not None and self._top1 is not None:
            lost = sum(each["before"] == each["label"] for each in self._changed)
            won = sum(each["after"] == each["label"] for each in self._changed)
            detail = (
                f"top-1 was {self._top1:.2%} and is {top1:.2%}; "
                f"samples now wrong: {lost:,}, now right: {won:,}"
            )
            return verdict(Kind.BASELINE, top1 >= self._top1, detail, item="baseline top-1")
        if auc is None or self._auc is None:
            raise BadInput(f"{self._path}: has no measure of accuracy in common with this run")
        detail = f"AUC was {self._auc:.6f} and is {auc:.6f}"
        return verdict(Kind.BASELINE, auc >= self._auc, detail, item="baseline AUC")

    def to_json(self) -> dict[str, Any]:
        return {
            "top1": self._top1,
            "auc": self._auc,
            "outputs_changed": self._other_outputs,
            "changed": sorted(self._changed, key=lambda each: each["before"] != each["label"]),
        }
