/* Many small programs in one image. The test loads a `Request`, which names the one to run. */
#include "board.h"

struct Request {
    void (*program)(void);
    void (*on_fault)(void);
    uint32_t number, output, pmu_base, writes;
    struct { uint32_t address, value; } write[]; /* these set the NPU up */
};
#define REQUEST ((const struct Request *)0x80000000)
#define SYSTICK(offset) WORD(0xE000E010 + (offset))
#define VTOR WORD(0xE000ED08)
#define NOWHERE 0x0F000000

static volatile uint32_t status, ticks;
static void (*volatile each_tick)(void);

void reset(void)
{
    open_uart();
    for (uint32_t n = 0; n < REQUEST->writes; n++) WORD(REQUEST->write[n].address) = REQUEST->write[n].value;
    REQUEST->program();
    put(4);
    for (;;) {}
}

void on_npu(void) { status = NPU(STATUS), NPU(CMD) = 2; }
void on_tick(void) { ticks++; if (each_tick) each_tick(); }
__attribute__((naked)) void on_fault(void) { ASM("mov r0, #0x80000000; ldr pc, [r0, #4]"); }
void print_and_spin(void) { print("fault\n"); for (;;) {} }
void print_and_end(void) { print("fault\n\4"); for (;;) ticks++; }
void spin(void) { for (;;) {} }

static void enable_npu(void) { WORD(0xE000E100 + NPU_IRQ / 32 * 4) = 1u << NPU_IRQ % 32; }
static void start(void) { status = 0, NPU(CMD) = 1; }
static void start_ticks(uint32_t period) { SYSTICK(4) = period - 1, SYSTICK(8) = 0, SYSTICK(0) = 7; }
static void delay(uint32_t pairs) { __asm__ volatile("1: subs %0, #1; bne 1b" : "+r"(pairs) :: "cc"); }
void report(void) { show(status), show(WORD(REQUEST->output)); }

/* The ways to wait for the NPU. */
void sleeps(void) { enable_npu(), start(); while (!status) ASM("wfi"); report(); }
void waits_for_event(void) { enable_npu(), start(); while (!status) ASM("wfe"); report(); }
void polls(void) { start(); while ((status = NPU(STATUS)) & 1) {} report(); }
void masked(void) { ASM("cpsid i"); enable_npu(), start(); ASM("wfi"); status = NPU(STATUS); report(); }
void delays(void) { start(); delay(REQUEST->number); show(WORD(REQUEST->output)); }
void reads_early(void) { enable_npu(), start(); show(WORD(REQUEST->output)); while (!status) ASM("wfi"); report(); }
void leaves_early(void) { start(); }
void repeats(void) { for (uint32_t n = 1; n <= 3; n++) WORD(0x90100000) = n, sleeps(); }
void sleeps_late(void)
{
    enable_npu();
    for (uint32_t n = 1; n < 400; n += 13) {
        start(), delay(n);
        while (!status) ASM("wfi");
    }
}
void polls_with_ticks(void) { start_ticks(32000), polls(), show(ticks); }
void resets_npu(void)
{
    enable_npu(), start();
    show(NPU(STATUS));
    NPU(RESET) = 0;
    delay(REQUEST->number);
    show(NPU(STATUS)), report();
    for (uint32_t n = 0; n < REQUEST->writes; n++) WORD(REQUEST->write[n].address) = REQUEST->write[n].value;
    sleeps();
}
void counts(void)
{
    sleeps();
    for (int n = 0; n < 2; n++) show(NPU(REQUEST->pmu_base + 0x300 + 4 * n));
}
void identifies(void) { show(NPU(ID)), show(NPU(0x28)), show(WORD(0xE000ED00) >> 4 & 0xFFF); }
void counts_down(void) { delay(REQUEST->number); }

/* Faults. */
void reads_nowhere(void) { show(WORD(NOWHERE)); }
void undefined(void) { ASM("udf 0"); }
void breaks(void) { ASM("bkpt 0"); }
void jumps_nowhere(void) { ((void (*)(void))(NOWHERE + 1))(); show(0); }
void divides(void) { WORD(0xE000ED14) |= 16, WORD(0xE000ED24) |= 1 << 18; show(7 / ticks); }
void on_process_stack(void)
{
    __asm__ volatile("msr psp, %0; msr control, %1; isb" ::"r"(0x30004000), "r"(REQUEST->number));
    reads_nowhere();
}
uint32_t recurse(uint32_t n) { volatile uint32_t local[9]; local[0] = local[1] = n; return recurse(local[0] + 1) + local[1]; }
void overflows(void) { __asm__ volatile("msr msplim, %0" ::"r"(REQUEST->number)); show(recurse(0)); }
void moves_vectors(void) { WORD(0x3100000C) = (uint32_t)spin, VTOR = 0x31000000; undefined(); }

/* Hangs, and waits that are none. */
void spins_masked(void) { start_ticks(1000); ASM("cpsid i"); for (;;) {} }
void spins_above_ticks(void)
{
    WORD(0xE000ED20) = 0x80u << 24, start_ticks(1000);
    __asm__ volatile("msr basepri, %0" ::"r"(0x40));
    for (;;) {}
}
void spins_in_handler(void) { each_tick = spin, start_ticks(1000); while (ticks < 2) {} }
void never_starts(void) { enable_npu(); while (!status) ASM("wfi"); }
void never_enables(void) { start(); while (!status) ASM("wfe"); }
static void stop_ticks(void) { if (ticks == 3) SYSTICK(0) = 0; }
void stops_its_ticks(void) { each_tick = stop_ticks, start_ticks(1000); for (;;) {} }
void busy(void) { print("busy\n"); for (;;) ticks++; }
void busy_with_npu(void) { print("busy\n"); for (;;) status = NPU(STATUS); }
void resets_cpu(void) { WORD(0xE000ED0C) = 0x05FA0004; for (;;) ticks++; }
static void work(void) { if (ticks == 20) print("worked\n\4"); }
void idles(void) { each_tick = work, start_ticks(5000); for (;;) {} }
void idles_asleep(void) { each_tick = work, start_ticks(5000); for (;;) ASM("wfi"); }
void idles_unprivileged(void)
{
    each_tick = work, start_ticks(5000);
    __asm__ volatile("msr control, %0; isb" ::"r"(1));
    for (;;) {}
}
static void tick_once(void) { SYSTICK(0) = 0; }
void sleeps_on_single_ticks(void)
{
    each_tick = tick_once;
    for (uint32_t period = 40; period < 400; period += 23) {
        ticks = 0, start_ticks(period);
        while (!ticks) ASM("wfi");
    }
    print("worked\n");
}
void runs_on(void) { put(4); for (;;) ticks++; }

/* The rest. */
void chatters(void) { for (uint32_t n = 0; n < REQUEST->number; n++) UART(0) = 'a' + n % 26; }
void echoes(void)
{
    print("ready\n");
    for (char typed = 0; typed != '.'; put(typed ^ 32 * (typed >= 'a'))) {
        while (!(UART(0x04) & 2)) {}
        typed = UART(0x00);
    }
}
void copies_word(void) { show(WORD(REQUEST->output)); if (REQUEST->number) WORD(REQUEST->output + 4) = REQUEST->number; }
void reports_error(void) { print("ERROR - Invoke failed.\n"); }
static void enable_fpu(void) { WORD(0xE000ED88) = 0xF << 20; ASM("isb"); }
void loads_float(void) { enable_fpu(); __asm__ volatile("vldr s0, [%0]" ::"r"(NPU_BASE)); }
void loads_vector(void) { enable_fpu(); __asm__ volatile("vldrw.u32 q0, [%0]" ::"r"(NPU_BASE)); }
void loads_unaligned(void) { __asm__ volatile("ldr r0, [%0]" ::"r"(NPU_BASE + 2) : "r0"); }

#ifdef NO_HANDLERS
#define on_fault 0
#endif
__attribute__((section(".vectors"), used)) static const void *const vectors[] = {
    __stack, reset, [3 ... 6] = on_fault, [15] = on_tick, [16 + NPU_IRQ] = on_npu,
};
