"""Read a page in headless Chromium, with the pointer and the keyboard."""

import json
import os
import re
import shutil
from contextlib import contextmanager
from importlib.util import find_spec

import pytest

_ROWS = """(table) => {
  const names = [...table.querySelectorAll("thead th")].map((th) => th.textContent);
  return [...table.tBodies[0].rows].map((row) =>
    Object.fromEntries([...row.cells].map((cell, n) => [names[n], cell.innerText.trim()])));
}"""
_STICKING_OUT = """() => [...document.querySelectorAll("main *")]
  .filter((each) => !each.parentElement.closest("svg, .pane, .matrix"))
  .filter((each) => each.getBoundingClientRect().right > innerWidth + 1)
  .map((each) => each.outerHTML.slice(0, 80))"""
_BROKEN = r"document.querySelector('main').innerHTML.match(/NaN|undefined|Infinity|\[object/)"
_PRINTED = """(selector) => addEventListener("beforeprint", () => {
  window.printed = [...document.querySelectorAll(selector)].map((each) => each.textContent);
})"""


def chromium_path():
    found = shutil.which("chromium") or shutil.which("chromium-browser")
    return found if find_spec("playwright") else None


@contextmanager
def chromium():
    if not (path := chromium_path()):
        needed = os.environ.get("NPUSIM_NEEDS_BROWSER")
        (pytest.fail if needed else pytest.skip)("needs chromium on PATH, and playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver, driver.chromium.launch(executable_path=path) as browser:
        yield browser


class Reader:
    """One tab. `problems` gathers its scripts' errors, and any request for another file."""

    def __init__(self, browser):
        self.tab = browser.new_page(permissions=["clipboard-read", "clipboard-write"])
        self.tab.set_default_timeout(20_000)
        self.find, self.problems = self.tab.locator, []
        self.tab.on("pageerror", lambda error: self.problems.append(error.stack))
        self.tab.on("console", lambda message: self.problems.append(message.text))
        self.tab.on(
            "request",
            lambda asked: asked.is_navigation_request() or self.problems.append(asked.url),
        )

    def open(self, path, theme="light"):
        self.tab.emulate_media(color_scheme=theme)
        self.tab.set_viewport_size({"width": 1200, "height": 800})
        self.tab.goto(path.as_uri())
        self.settle()
        assert (self.problems, self.tab.evaluate(_BROKEN), self.find("script").count()) == (
            [],
            None,
            2,
        )
        return self

    def settle(self):
        """Figures are drawn in the frame after they get their width."""
        self.tab.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    def text(self, selector):
        return self.find(selector).first.inner_text()

    def table(self, header):
        return self.find(f"table:has(th button:text-is('{header}')):visible").first

    def rows(self, header):
        """The rows of the table that has this header, each as its cells by their headers."""
        return self.table(header).evaluate(_ROWS)

    def press(self, label, within=None):
        """With the keyboard, which also shows that it can be reached."""
        (within or self.tab).get_by_role("button", name=label, exact=True).first.press("Enter")

    def point_at(self, element, across=0.5, down=0.5):
        """Move the pointer to a share of an element's box, and return the tip."""
        element.evaluate("(each) => each.scrollIntoView({block: 'center'})")
        box = element.bounding_box()
        self.pointer = box["x"] + across * box["width"], box["y"] + down * box["height"]
        self.tab.mouse.move(*self.pointer)
        return self.tip

    def click_there(self):
        self.tab.mouse.click(*self.pointer)

    @property
    def tip(self):
        return self.tab.evaluate("tip.hidden ? '' : tip.textContent")

    def sticking_out(self, width):
        """What reaches beyond a window of this width."""
        self.tab.set_viewport_size({"width": width, "height": 800})
        self.settle()
        return self.tab.evaluate(_STICKING_OUT)

    def printed(self, selector):
        """The texts that a print of the page has."""
        self.tab.evaluate(_PRINTED, selector)
        assert self.tab.pdf(page_ranges="1").startswith(b"%PDF")
        return self.tab.evaluate("printed")


def figures_of(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
