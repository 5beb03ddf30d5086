"""Real firmware, with QEMU as the CPU and our NPU as a device on its bus."""
