/* A classifier for cases.c: it prepares a frame, perhaps wrongly, and prints the output's CRC. */
#include "board.h"

struct Job { uint32_t mistake, frame_bytes, input, output, output_bytes; uint8_t frame[]; };
#define JOB ((const struct Job *)0x80100000)
enum { NONE, UNSIGNED, BGR, UNWRITTEN };

void classifies(void)
{
    volatile uint8_t *input = (uint8_t *)JOB->input, *output = (uint8_t *)JOB->output;
    for (uint32_t n = 0; n < JOB->frame_bytes && JOB->mistake != UNWRITTEN; n++) {
        uint8_t pixel = JOB->frame[JOB->mistake == BGR ? n + 2 - 2 * (n % 3) : n];
        input[n] = JOB->mistake == UNSIGNED ? pixel : pixel - 128;
    }
    NPU(CMD) = 1;
    while (NPU(STATUS) & 1) {}
    uint32_t crc = ~0u;
    for (uint32_t n = 0; n < JOB->output_bytes; n++) {
        crc ^= output[n];
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1) * 0xEDB88320;
    }
    print("Output CRC32: 0x"), show(~crc);
}
