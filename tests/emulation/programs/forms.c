/* Runs each form of load and store on RAM, where QEMU does it, and then on the NPU's registers. */
#include "board.h"

typedef void Form(uint32_t base, uint32_t *registers);
extern Form *const forms[];

/* Eight words at once, since each access to the NPU stops QEMU. */
static void copy(uint32_t to, uint32_t from)
{
    __asm__ volatile("ldm %1, {r2-r6, r8-r10}; stm %0, {r2-r6, r8-r10}" ::"r"(to), "r"(from)
                     : "r2", "r3", "r4", "r5", "r6", "r8", "r9", "r10", "memory");
}

void reset(void)
{
    static uint32_t before[8], ram[8], after[8], registers[8];
    for (int n = 0; n < 8; n++) before[n] = 0x8192A3B4 + 0x01010101 * n;
    open_uart();
    for (Form *const *form = forms; *form; form++) {
        for (int is_device = 0; is_device < 2; is_device++) {
            uint32_t base = is_device ? NPU_BASE + BASEP : (uint32_t)ram;
            copy(base, (uint32_t)before);
            (*form)(base + 16, registers);
            copy((uint32_t)after, base);
            for (int n = 0; n < 8; n++) show(after[n]);
            for (int n = 0; n < 8; n++) show(registers[n]);
        }
    }
    put(4);
    for (;;) {}
}

__attribute__((section(".vectors"), used)) static const void *const vectors[16] = {__stack, reset};
