/* What the test programs share. The build defines NPU_BASE, NPU_IRQ, UART_BASE and the adapters. */
#include <stdint.h>

#define WORD(address) (*(volatile uint32_t *)(address))
#define NPU(offset) WORD(NPU_BASE + (offset))
#define UART(offset) WORD(UART_BASE + (offset))
#define ASM(text) __asm__ volatile(text ::: "memory")

enum { ID, STATUS = 4, CMD = 8, RESET = 12, QBASE = 0x10, BASEP = 0x80 };
extern char __stack[];

static void open_uart(void)
{
    UART(0x10) = 16; /* the least baud divider */
    UART(0x08) = 3;  /* send and receive */
}

static void put(char letter)
{
    while (UART(0x04) & 1) {}
    UART(0x00) = letter;
}

static void print(const char *text)
{
    while (*text) put(*text++);
}

static void show(uint32_t value)
{
    for (int shift = 28; shift >= 0; shift -= 4) put("0123456789abcdef"[value >> shift & 15]);
    put('\n');
}
