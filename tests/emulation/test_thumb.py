"""Each form of load and store, from the real assembler, does on a device what QEMU does on RAM."""

import npusim
from tests.support.bare_metal import BOARDS, shown

# r0 and r8 point at the middle of eight words, and r1 is 2.
SINGLE = [
    "{op} r2, [r0, #4]", "{op}.w r9, [r8, #8]", "{op} r2, [r0, #-8]", "{op} r2, [r0, #4]!",
    "{op} r9, [r8, #-4]!", "{op} r2, [r0], #-12", "{op} r3, [r8], #255", "{op}t r2, [r0, #4]",
    "{op}.w r2, [r8, r1, lsl #2]", "movs r1, #8; {op} r2, [r0, r1]",
]  # fmt: skip
OPERATIONS = "ldr", "ldrb", "ldrh", "ldrsb", "ldrsh", "str", "strb", "strh"
FORMS = [
    *(form.format(op=op) for op in OPERATIONS for form in SINGLE),
    *(f"{op}b r2, [r0, #{n}]" for op in ("ldr", "ldrs", "str") for n in (1, 3)),
    *(f"{op}h r2, [r0, r1]" for op in ("ldr", "ldrs", "str")),
    *(
        f"{op} r9, r2, {address}"
        for op in ("ldrd", "strd")
        for address in ("[r0]", "[r8, #-8]", "[r0, #8]!", "[r8], #-16")
    ),
    *(
        f"{op} {operands}"
        for op in ("ldm", "stm", "ldmdb", "stmdb")
        for operands in ("r0!, {r2, r3}", "r8, {r2, r4, r9}", "r8!, {r1-r4}")
    ),
    *(f"{op}{size} r2, [r8]" for op in ("lda", "stl") for size in ("", "b", "h")),
    "ldm r0, {r0, r2}; add r0, r7",
    "ldr r0, [r0]; add r0, r7",
    "cmp r1, #2; it eq; ldreq r2, [r0]; adds r3, #1",
    "cmp r1, #2; ite eq; ldreq r2, [r0]; ldrne r3, [r0, #4]",
    "cmp r1, #2; itete ne; strne r2, [r0]; streq r3, [r0, #4]; addne r4, #1; ldreq r9, [r8]",
    "cmp r1, #3; itttt lt; ldrlt r2, [r0]; addlt r2, #1; strlt r2, [r8], #4; ldrdlt r3, r4, [r0]",
    "cmp r1, #1; itee hi; stmhi r0!, {r2, r3}; movls r2, #0; movls r3, #0; adds r4, #1",
]
FUNCTION = """
.thumb_func
form{n}:
    push {{r1, r4-r9, lr}}; mov r7, r0; mov r8, r0; movs r1, #2
    mov r2, #0xC5C5C5C5; add r2, #0x21; mvn r3, r2; ror r4, r2, #8; ror r9, r3, #16
    {form}
    mrs r5, apsr; sub r0, r7; sub r8, r7; pop {{r7}}; stm r7, {{r0-r5, r8, r9}}; pop {{r4-r9, pc}}
"""


def test_every_form_does_what_the_cpu_would(built, tmp_path):
    source, count = tmp_path / "forms.s", len(FORMS)
    source.write_text(
        ".syntax unified; .text"
        + "".join(FUNCTION.format(n=n, form=form) for n, form in enumerate(FORMS))
        + f".align 2; .global forms; forms: .word {''.join(f'form{n}, ' for n in range(count))}0\n"
    )
    elf = built(BOARDS["corstone-300"], "-nostdlib", "forms.c", source)
    values = shown(npusim.boot(elf, timeout_s=60))
    states = [values[at : at + 16] for at in range(0, len(values), 16)]
    compared = zip(FORMS, states[::2], states[1::2], strict=True)
    assert [form for form, on_ram, on_device in compared if on_ram != on_device] == []
