"""The figures in arena_measured.csv come from Arm's inference runner 26.03, on QEMU.

`used` is what its arena_used_bytes() returned, and `needed` is the arena below which its
AllocateTensors failed. docs/arena.md says which kernels were built from source and linked to it.
"""

import csv
from dataclasses import replace
from functools import cache
from pathlib import Path
from random import Random
from time import process_time

import pytest

from benchmarks.arena import comparisons
from firmware_model.runtime.model import Model, Operator, Subgraph
from firmware_model.runtime.validation import check_model
from firmware_model.tflm.arena_use import arena_use
from npusim.errors import BadInput
from tests.firmware_model.tflm.arena_models import arena_models, custom, decode
from tests.firmware_model.tflm.graphs import single, tensor

MEASURED = list(
    csv.DictReader(Path(__file__).with_name("arena_measured.csv").read_text().splitlines())
)
models = cache(arena_models)


def measured(core, figure):
    return {row["model"]: int(row[f"{core}_{figure}"]) for row in MEASURED}


def uses(core):
    names = (row["model"] for row in MEASURED)
    return {name: arena_use(models()[name], helium=core == "helium") for name in names}


@pytest.mark.parametrize("core", ["helium", "dsp"])
def test_the_bytes_used_are_those_of_real_firmware(core):
    assert {name: use.used_bytes for name, use in uses(core).items()} == measured(core, "used")


@pytest.mark.parametrize("core", ["helium", "dsp"])
def test_the_bytes_needed_are_the_fewest_that_real_firmware_accepts(core):
    fewest = measured(core, "needed")
    # TFLite Micro does not notice that this layer's multipliers overwrite a temporary record.
    fewest["dense, many channels"] += 16
    assert {name: use.needed_bytes for name, use in uses(core).items()} == fewest


def test_the_corpus_is_exact_but_for_what_later_releases_add_to_a_mean(corpus):
    errors = {each.case: each.error_bytes for each in comparisons(corpus) if each.error_bytes}
    assert errors == {"source/nxp_selfie_segmenter": 80}


def test_the_parts_add_up_to_the_bytes_used():
    for use in uses("helium").values():
        assert min(use.parts.values()) >= 0
        assert sum(use.parts.values()) == use.used_bytes <= use.needed_bytes


@pytest.mark.parametrize(
    ("name", "part", "size_bytes"),
    [
        ("two NPU operators, fast scratch", "tensors", 3008),
        ("two NPU operators, fast scratch", "fast scratch", 50_000 - 3008),
        ("two NPU operators", "fast scratch", 0),
        ("CONV_2D int8", "tensors", 8 * 8 * (16 + 8)),
        ("CONV_2D int8", "kernel scratch", 4 * 3 * 3 * 16),
        ("LSTM int8", "variables", 3 * 24 * (1 + 2)),
        ("delay line", "variables", 2),
    ],
)
def test_each_part_holds_what_its_name_says(name, part, size_bytes):
    assert arena_use(models()[name], helium=True).parts[part] == size_bytes


def test_only_a_pruning_decoder_keeps_the_zero_points_of_its_channels():
    look_up, pruning = (arena_use(decode(method), helium=True).used_bytes for method in (0, 2))
    assert pruning - look_up == 32  # 24 channels, aligned


def test_an_unknown_operator_takes_only_the_records_that_every_operator_has():
    values = [tensor((40,), "float32")]
    unknown, stateless = (single(name, values, values) for name in ("Mystery", "NEG"))
    assert arena_use(unknown, helium=True) == arena_use(stateless, helium=True)


def test_a_scratch_buffer_that_no_board_could_hold_is_still_counted():
    boxes = tensor((1, 2**30, 4), "float32")
    settings = {"max_detections": 2**60, "num_classes": 3}
    model = custom("TFLite_Detection_PostProcess", [boxes] * 3, [boxes], **settings)
    assert arena_use(model, helium=True).parts["kernel scratch"] > 2**40


def damaged(model, random):
    main, *others = model.subgraphs
    operator, *rest = main.operators
    tensors = list(main.tensors)
    index = random.randrange(len(tensors))
    shape = random.choice([(), (0,), (3, 0, 2, 0), (2,) * 6])
    tensors[index] = replace(tensors[index], shape=shape, quantization=None, data=None)
    changes = {
        "inputs": tuple(random.choice([-1, index]) for _ in range(random.randrange(4))),
        "outputs": (),
        "options": random.choice([None, object()]),
        "custom_options": random.choice([operator.custom_options[1:], random.randbytes(9)]),
        "name": random.choice(list(models().values())).subgraphs[0].operators[0].name,
    }
    operator = replace(operator, **dict(random.sample(list(changes.items()), random.randrange(3))))
    return Model((replace(main, tensors=tuple(tensors), operators=(operator, *rest)), *others))


def test_an_operator_that_makes_no_sense_still_gets_a_size():
    random, accepted = Random(0), 0
    for model in [*models().values()] * 5:
        broken = damaged(model, random)
        try:
            check_model(broken)
        except BadInput:
            continue
        accepted += 1
        use = arena_use(broken, helium=random.random() < 0.5)
        assert 0 < use.used_bytes <= use.needed_bytes
    assert accepted > 1000


def test_ten_thousand_tensors_are_planned_in_seconds():
    count = 10_000
    operators = tuple(Operator("NEG", (at,), (at + 1,)) for at in range(count - 1))
    chain = Subgraph((tensor((4,), "float32"),) * count, operators, (0,), (count - 1,))
    start = process_time()
    assert arena_use(Model((chain,)), helium=True).parts["tensors"] == 32
    assert process_time() - start < 5
