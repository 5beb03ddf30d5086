/* Adds the parts of the MPS4 board that Corstone-315 and -320 firmware touches to QEMU's MPS3.
 * It is preloaded into QEMU, whose binary exports these functions for its own modules. */
#include <stdint.h>
#include <stdlib.h>

typedef struct Notifier { void (*notify)(struct Notifier *, void *); void *next, *previous; } Notifier;
typedef struct { _Alignas(16) char opaque[4096]; } MemoryRegion; /* larger than QEMU's own */

extern void *error_fatal;
MemoryRegion *get_system_memory(void);
void qemu_add_machine_init_done_notifier(Notifier *);
void memory_region_init_ram(MemoryRegion *, void *, const char *, uint64_t, void **);
void memory_region_init_alias(MemoryRegion *, void *, const char *, MemoryRegion *, uint64_t, uint64_t);
void memory_region_add_subregion(MemoryRegion *, uint64_t, MemoryRegion *);
void *memory_region_get_ram_ptr(MemoryRegion *);

static uint32_t *add_ram(const char *name, uint64_t address, uint64_t size)
{
    MemoryRegion *ram = calloc(1, sizeof *ram);
    memory_region_init_ram(ram, NULL, name, size, &error_fatal);
    memory_region_add_subregion(get_system_memory(), address, ram);
    return memory_region_get_ram_ptr(ram);
}

static void add_parts(Notifier *notifier, void *data)
{
    static MemoryRegion devices;
    add_ram("fpga-sram", 0x02000000, 2 << 20);
    /* Firmware only checks the display controller's version, so plain RAM stands in for it. */
    add_ram("hdlcd", 0x40310000, 0x1000)[0] = 0x1CDC0000;
    /* The SCC, the FPGA's I/O and the UARTs are the MPS3's, at another address. */
    memory_region_init_alias(&devices, NULL, "mps4-devices", get_system_memory(), 0x49300000, 0x9000);
    memory_region_add_subregion(get_system_memory(), 0x48200000, &devices);
}

__attribute__((constructor)) static void on_load(void)
{
    static Notifier machine_is_built = {add_parts};
    qemu_add_machine_init_done_notifier(&machine_is_built);
}
