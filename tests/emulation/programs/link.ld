/* Everything is loaded where it runs, so the start-up code has nothing to copy. */
ENTRY(reset)
SECTIONS {
    .vectors BOOT : { KEEP(*(.vectors)) }
    .text CODE : { *(.text*) *(.rodata*) KEEP(*(.init)) KEEP(*(.fini)) }
    .ARM.exidx : { *(.ARM.exidx*) }
    .init_array : { __init_array_start = .; KEEP(*(.init_array*)) __init_array_end = .; }
    .data 0x31300000 : { *(.data*) }
    .bss : { __bss_start__ = .; *(.bss*) *(COMMON) . = ALIGN(8); __bss_end__ = .; end = .; __end__ = .; }
    __stack = DEFINED(main) ? 0x31400000 : 0x30008000; /* newlib wants its heap below the stack */
}
