"""The size of the HTML pages, and the time that Chromium takes to open them.

python benchmarks/pages.py [--keep FOLDER]

A run of 2,000 layers and a sweep of 1,000 points are each held against a small page of their kind.
The time is the CPU's, on the main thread of a new tab, until the page has been drawn. It is the
median of several openings. It fails if a page has 10 MB or more, or takes three times as long as
the small one. It needs `chromium` on the PATH.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import tomli_w
from playwright.sync_api import Browser, sync_playwright

MOST_MB, MOST_RATIO, OPENINGS = 10, 3, 9
TWO_FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
BLOCK = (
    {"type": "conv", "name": "expand", "filters": 32, "kernel": 1},
    {"type": "depthwise", "name": "depthwise", "kernel": 3},
    {"type": "conv", "name": "project", "filters": 8, "kernel": 1},
    {"type": "add", "name": "add", "input": ["previous", "block_input"]},
)


def residual(layers: int) -> dict[str, object]:
    blocks = {"type": "repeat", "name": "block", "times": layers // len(BLOCK), "layers": BLOCK}
    return {"input": [16, 16, 8], "layers": [blocks]}


def write_page(page: Path, command: str, scenario: dict[str, object], option: str) -> dict:
    """Return the command's JSON."""
    (target := page.with_suffix(".toml")).write_text(tomli_w.dumps(scenario))
    words = sys.executable, "-m", "npusim", command, target, option, "--html", page, "--json", "-"
    return json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)


def run_page(page: Path, layers: int) -> None:
    scenario = {"jobs": [{"network": residual(layers)}]}
    assert len(write_page(page, "run", scenario, "--timing-only")["layers"]) == layers


def sweep_page(page: Path, points: int) -> None:
    """Two jobs have deadlines, so that each point has many figures."""
    jobs = [{"name": name, "network": residual(4), "period_ms": 2} for name in ("one", "two")]
    varied = {
        "platform.npu_mhz": [20 + 2000 * n // points for n in range(points // 4)],
        "platform.cpu_mhz": [50, 100, 200, 400],
    }
    scenario = {"duration_ms": 10, "sweep": varied, "jobs": jobs}
    assert len(write_page(page, "sweep", scenario, "--jobs=1")["points"]) == points


CASES = ("layers", run_page, (12, 2000)), ("points", sweep_page, (12, 1000))


def opening_ms(browser: Browser, page: Path) -> float:
    with browser.new_context() as context:
        tab = context.new_page()
        session = context.new_cdp_session(tab)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        tab.goto(page.as_uri())
        tab.evaluate(TWO_FRAMES)
        metrics = session.send("Performance.getMetrics")["metrics"]
        assert tab.locator("footer").count() == 1, f"{page} did not draw itself"
    return 1e3 * next(each["value"] for each in metrics if each["name"] == "TaskDuration")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder for the pages")
    kept, passed = parser.parse_args().keep, True
    print("| Page | MB | Opens in, ms | Times the small one |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as temporary, sync_playwright() as driver:
        (folder := (kept or Path(temporary)).resolve()).mkdir(parents=True, exist_ok=True)
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for noun, write, sizes in CASES:
            pages = [folder / f"{size}_{noun}.html" for size in sizes]
            for page, size in zip(pages, sizes, strict=True):
                write(page, size)
            # The pages take turns, so that a busy spell of the machine falls on both.
            rounds = [[opening_ms(browser, page) for page in pages] for _ in range(OPENINGS)]
            times_ms = [median(each) for each in zip(*rounds, strict=True)]
            for size, page, time_ms in zip(sizes, pages, times_ms, strict=True):
                size_mb, ratio = page.stat().st_size / 1e6, time_ms / times_ms[0]
                print(f"| {size:,} {noun} | {size_mb:.2f} | {time_ms:.0f} | {ratio:.1f} |")
                passed &= size_mb < MOST_MB and ratio < MOST_RATIO
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
