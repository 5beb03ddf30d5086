"""Logs in formats that we only read. They follow the firmware's print calls; values are made up."""

EDGE_IMPULSE = {
    "first": (
        "run_classifier returned: 0\n"
        "Predictions (DSP: 3 ms., Classification: {ms:.0f} ms., Anomaly: 0 ms.): \n"
        "{scores}    anomaly score: 0.250\n",
        "    {label}: {score:.5f}\n",
    ),
    "fractions": (
        "Predictions (DSP: 3.104000 ms., Classification: {ms:f} ms., Anomaly: 0ms.): \n"
        "#Classification results:\n{scores}",
        "    {label}: \t{score:f}\r\n",
    ),
    "timing": (
        "Timing: DSP 3 ms, inference {ms:.3f} ms, anomaly 0 ms\r\nPredictions:\r\n"
        "{scores}Anomaly prediction: 0.250\r\n",
        "  {label}: {score:.5f}\r\n",
    ),
    "microseconds": (
        "Timing: DSP 3 ms, inference {us:.0f} us, anomaly 0 ms, postprocessing 12 us\n"
        "#Classification predictions:\n{scores}",
        "  {label}: {score:f}\n",
    ),
    "debug": (
        "DEBUG: Predictions (time: {ms:.0f} ms.):\n"
        "Timing: DSP 3 ms, inference {ms:.0f} ms, anomaly 0 ms\nPredictions:\n{scores}",
        "  {label}: {score:.5f}\n",
    ),
}


def edge_impulse(form, ms, scores):
    report, line = EDGE_IMPULSE[form]
    lines = (line.format(label=f"class {n}", score=score) for n, score in enumerate(scores))
    return report.format(ms=ms, us=1000 * ms, scores="".join(lines))


def alif(ms):
    return (
        f"Preprocessing time = 4.120 ms\nInference time = {ms:.3f} ms\n"
        "Postprocessing time = 0.011 ms\n"
    )


def delegate(partitions=1, events=(0, 0, 0, 0)):
    lines = ["Ethosu delegate: device_name set to /dev/ethosu0."]
    lines += (f"Ethosu delegate: pmu_event{n} set to {event}." for n, event in enumerate(events))
    lines += [f"EthosuDelegate: 2 nodes delegated out of 5 nodes with {partitions} partitions."]
    return "".join(f"INFO: {line}\n" for line in lines)


def label_image(ms, best):
    lines = "".join(f"INFO: {score:g}: {index} {index}:name\n" for index, score in best)
    start = f"INFO: Loaded model m.tflite\n{delegate()}INFO: invoked\n"
    return f"{start}INFO: average time: {ms:g} ms\n{lines}"


def benchmark_model(summary, counts="", **options):
    run = "INFO: Running benchmark for at least {} iterations and at least 1 seconds\n"
    return (
        f"INFO: STARTING!\n{delegate(**options)}{run.format(1)}{counts}INFO: count=1 curr=5000\n"
        f"{run.format(50)}{counts * 2}INFO: count=2 first=9 curr=9 min=1 max=9 avg=5 std=1\n"
        f"INFO: {summary}\nTimings (microseconds): count=7 first=9 curr=9\n"
    )


def zephyr_fault(*reasons, fatal="0: CPU exception", thread="main"):
    lines = (
        *reasons,
        "r0/a1:  0x20004c10  r1/a2:  0x80021a40  r2/a3:  0x00000200",
        "r3/a4:  0x20001e88 r12/ip:  0x00000000 r14/lr:  0x80009b37",
        " xpsr:  0x21000000",
        "Faulting instruction address (r15/pc): 0x8000d2e6",
        f">>> ZEPHYR FATAL ERROR {fatal} on CPU 0",
        f"Current thread: 0x20000b48 ({thread})",
        "Halting system",
    )
    return "".join(f"[00:00:00.014,000] <err> os: {line}\n" for line in lines)


def platform_fault(cfsr, bfar=0x31400000):
    return (
        "Hard fault. irq=-13, pc=0x10007a1c, lr=0x100063f5, xpsr=0x61000000, sp=0x3007fd90\n"
        f"{'':11} cfsr=0x{cfsr:08x} bfar=0x{bfar:08x} mmfar=0x00000040\n"
    )


ALIF_FAULT = (
    "\n==== BusFault exception ====\n\nBFSR  = 82 (BFARVALID, PRECISERR)\nBFAR  = 62400000\n"
    "AFSR  = 00002000 (PMAXI)\n\nEXC_RETURN = FFFFFFE9\n\nRegister dump (stored at &20000040) is:\n"
    "R12 = 00000000 SP  = 200FFF00 LR  = 80001235 PC  = 80004568\n"
)
HIMAX_FAULT = (
    "\r\nEntering HardFault interrupt!\r\nSCB->CFSR:0x01000000\nSCB->BFAR:0x00000000\n"
    "SCB->HFSR:0x40000000\n"
)
ESCALATED = (
    "***** HARD FAULT *****",
    "  Fault escalation (see below)",
    "***** BUS FAULT *****",
    "  Precise data bus error",
    "  BFAR Address: 0x90000000",
)
DRIVER_ALONE = (
    "I: Optimizer config. product=0, cmd_stream_version=0, macs_per_cc=7, shram_size=24\n"
    "I: Ethos-U config. product=0, cmd_stream_version=0, macs_per_cc=7, shram_size=24\n"
    "D: ethosu_invoke_async(): COMMAND_STREAM\n"
    "I: handle_command_stream: cmd_stream=0x60000020, cms_length 221\n"
    "D: ethosu_dev_run_command_stream(): CMD=0x00000001\n"
    "D: ethosu_wait(): Inference finished successfully...\n"
    "D: ethosu_release_driver(): NPU driver handle 0x20000de0 released\n"
)
SAMPLES = {
    **{form: edge_impulse(form, 0.75, [0.25, 0.125, 0.625]) * 2 for form in EDGE_IMPULSE},
    "alif": alif(0.412) * 2,
    "label_image": label_image(3.8, [(3, 0.78125), (1, 0.125)]),
    "label_image.py": "Warm-up time: 6.1 ms\n\nInference time: 3.9 ms\n\n0.870588: 3:cat\n$\n",
    "benchmark_model": benchmark_model(
        "Inference timings in us: Init: 9, First inference: 5, Warmup (avg): 5, Inference (avg): 4",
        "Ethos_u PMUs : [ 90 7 0 0 ]\nEthos-u cycle counter: 100\n",
        events=(5, 0, 2, 0),
    ),
    "zephyr": zephyr_fault(*ESCALATED),
    "platform": platform_fault(0x8200),
    "alif fault": ALIF_FAULT,
    "himax": HIMAX_FAULT,
    "driver": DRIVER_ALONE,
    "driver of 2026": (
        "E: ethosu_driver.c:866: ethos-u55 inference timed out.\n"
        "E: ethosu_backend_u55.c:90: NPU status=0x00000001, qread=8, cmd_end_reached=0\n"
        "E: ethosu_driver.c:9: No driver for product: 2, log2_macs: 8 found!\n"
    ),
}
