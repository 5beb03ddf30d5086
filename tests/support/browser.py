"""Open a page in headless Chromium, use its controls, and say what was seen."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1200,900 --virtual-time-budget=2000"
)
# Added to a page: it uses the controls, and leaves what it saw in the document.
PROBE = """<script>
const errors = [];
onerror = (message) => errors.push(message);
addEventListener("securitypolicyviolation", (event) => errors.push(event.blockedURI));
onload = () => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((node) => node.textContent);
  const press = (label) => all("button, th").find((node) => node.textContent === label)?.click();
  const view = () => [texts("output")[0], all("canvas")[0]?.toDataURL()];
  const seen = { errors, titles: texts("h2"), cells: texts("td"), dots: all("circle").length };
  seen.views = ["All", "Zoom in", "All"].map((label) => (press(label), view()));
  const spot = all("canvas")[0]?.getBoundingClientRect();
  const at = { clientX: spot?.x + 700 || 0, clientY: spot?.y + 90 || 0 };
  Object.assign(at, { deltaY: -1, buttons: 1, movementX: 50 });
  const events = [new WheelEvent("wheel", at), new PointerEvent("pointermove", at),
    new MouseEvent("dblclick", at)];
  seen.moves = events.map((event) => (all("canvas")[0]?.dispatchEvent(event), view()[0]));
  seen.lines = texts("dd, pre, p, .tiles div");
  seen.tip = texts("#tip")[0];
  press("cycles");
  seen.sorted = texts("td:first-child");
  seen.scripts = all("script").length;
  seen.broken = /NaN|undefined|Infinity|\\[object/.test(document.querySelector("main").innerHTML);
  document.documentElement.dataset.seen = JSON.stringify(seen);
};
</script>"""


def opened(tmp_path, page):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on PATH")

    path = tmp_path / "probed.html"
    path.write_text(page.replace("<body>", f"<body>{PROBE}", 1), encoding="utf-8")
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [chromium, *FLAGS.split(), *as_root, f"--user-data-dir={tmp_path / 'profile'}"]
    document = subprocess.run(
        [*command, "--dump-dom", path.as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    seen = json.loads(html.unescape(re.search(r'data-seen="([^"]*)"', document)[1]))
    assert (seen["errors"], seen["scripts"], seen["broken"]) == ([], 3, False)
    return seen


def figures_of(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
