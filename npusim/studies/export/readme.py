"""The page that goes with the exported headers."""

import hashlib
import shlex
from collections.abc import Iterator, Sequence
from string import Template
from textwrap import fill

from firmware_model.tflm.resources import creating_lines, variable_count
from firmware_model.tflm.spec import TFLITE_MICRO
from npusim.findings import Finding, Kind, notes_of
from npusim.studies.export.headers import title
from npusim.studies.export.records import CONFIG, MODEL, TEST_VECTOR, Kit

_COLUMNS = 80
_INTERPRETER = (
    "tflite::MicroInterpreter interpreter(model, resolver, tensor_arena, sizeof tensor_arena);"
)
_SELF_TEST = Template(rf"""```cpp
#include <stdio.h>
#include <string.h>

#include "tensorflow/lite/micro/micro_interpreter.h"
#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"

#include "{MODEL}"
#include "{CONFIG}"
#include "{TEST_VECTOR}"

alignas(NPUSIM_ARENA_ALIGNMENT) static uint8_t tensor_arena[NPUSIM_ARENA_BYTES];

// This is the form in which Arm's firmware prints an output.
static void print(const TfLiteTensor *output) {{
    printf("{{\n\"dims\": [%d", output->dims->size);
    for (int i = 0; i < output->dims->size; i++) printf(",%d", output->dims->data[i]);
    printf("],\n\"data_address\": \"%08x\",\n", (unsigned)(uintptr_t)output->data.data);
    printf("\"data\":\"");
    for (size_t i = 0; i < output->bytes; i++) {{
        printf("%s0x%02x", i == 0 ? "" : i % 16 ? "," : ",\n", output->data.uint8[i]);
    }}
    printf("\"\n}}");
}}

bool self_test() {{
    tflite::MicroMutableOpResolver<NPUSIM_OPERATOR_COUNT> resolver;
    NPUSIM_REGISTER_OPERATORS(resolver);
    const auto *model = tflite::GetModel(npusim_model);
    $interpreter
    if (interpreter.AllocateTensors() != kTfLiteOk) return false;

    const void *inputs[] = {{NPUSIM_INPUT_ARRAYS}};
    for (int i = 0; i < NPUSIM_INPUT_COUNT; i++) {{
        TfLiteTensor *input = interpreter.input(i);
        memcpy(input->data.data, inputs[i], input->bytes);
    }}
    if (interpreter.Invoke() != kTfLiteOk) return false;

    const void *expected[] = {{NPUSIM_EXPECTED_ARRAYS}};
    bool equal = true;
    printf("num_of_outputs: %d\noutput_begin\n[\n", NPUSIM_EXPECTED_COUNT);
    for (int i = 0; i < NPUSIM_EXPECTED_COUNT; i++) {{
        TfLiteTensor *output = interpreter.output(i);
        equal = equal && !memcmp(output->data.data, expected[i], output->bytes);
        print(output);
        printf(i + 1 < NPUSIM_EXPECTED_COUNT ? ",\n" : "]\n");
    }}
    printf("output_end\n");
    return equal;
}}
```""")


def readme(kit: Kit, findings: Sequence[Finding]) -> str:
    files = (
        "| File | Holds |\n|---|---|\n"
        f"| `{MODEL}` | the model: {len(kit.workload.binary):,} bytes |\n"
        f"| `{TEST_VECTOR}` | inputs, and the outputs that they give |\n"
        f"| `{CONFIG}` | the arena's {kit.arena_bytes:,} bytes, and the operators |"
    )
    options = [MODEL, *kit.options, "--input", TEST_VECTOR]
    parts = [
        f"# {title(kit)}",
        files,
        "## In the firmware",
        *_firmware(kit, findings),
        "## Checking the board",
        _text("Save what the board prints as `board.log`, and run this here:"),
        _block("sh", shlex.join(["npusim", "crosscheck", "board.log", *options])),
        _text("This simulates the same files:"),
        _block("sh", shlex.join(["npusim", "run", *options, "--expected", TEST_VECTOR])),
        "## Compiling the model again",
        *_compiling(kit),
    ]
    if notes := notes_of(findings):
        parts += ["## Notes", _block("text", "\n\n".join(map(_text, notes)))]
    return "\n\n".join(parts) + "\n"


def _firmware(kit: Kit, findings: Sequence[Finding]) -> Iterator[str]:
    workload = kit.workload
    if workload.programs:
        yield _text(
            f"Build it for `{kit.platform.memory_mode}`, and start the NPU's driver first. Link "
            "the model and the arena into memory that the NPU can reach."
        )
    if workload.runtime is TFLITE_MICRO:
        if workload.model.has_state:
            yield "The model keeps state, so only its first inference gives these outputs."
        count = variable_count(workload.model)
        lines = creating_lines(count) if count else [_INTERPRETER]
        yield _SELF_TEST.substitute(interpreter="\n    ".join(lines))
    else:
        settings = (each for each in findings if each.kind in (Kind.OPERATORS, Kind.ARENA))
        yield "Give ExecuTorch's build these libraries and settings:"
        yield _block("text", "\n".join(line for each in settings for line in each.commands))
        if workload.model.bundled:
            yield "The model is a bundled program, so build the runner with `ET_BUNDLE_IO`."
    if any(output.dtype.kind == "f" for output in kit.outputs):
        yield _text("A float kernel may round its last bits otherwise on the board.")


def _compiling(kit: Kit) -> Iterator[str]:
    digest = hashlib.sha256(kit.workload.binary).hexdigest()
    if kit.vela:
        yield _text(
            f"With Vela {kit.vela.version}, this command writes `{kit.vela.output}` here, with the "
            f"same bytes as `{MODEL}`:"
        )
        yield _block("sh", shlex.join(kit.vela.command))
    else:
        yield "npusim did not compile this model. Its bytes are those that it was given."
    yield f"Their SHA-256 is\n`{digest}`."


def _text(paragraph: str) -> str:
    return fill(paragraph, _COLUMNS, break_long_words=False, break_on_hyphens=False)


def _block(language: str, text: str) -> str:
    fence = "`" * max(3, text.count("`") + 1) if "```" in text else "```"
    return f"{fence}{language}\n{text}\n{fence}"
