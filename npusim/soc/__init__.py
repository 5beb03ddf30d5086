"""The chip around the NPU: memories, registers, interrupt, UART and host CPU."""
