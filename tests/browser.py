"""Fixtures that drive an installed Chromium. PYTEST_DONT_REWRITE, as tests import it too."""

import pytest

from puzzle_helpers import PuzzleError
from puzzle_helpers.report.publish import find_browser

FLAGS = [
    "--enable-unsafe-swiftshader",
    "--disable-gpu-compositing",
    "--disable-background-networking",
]
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    try:
        program = find_browser()
    except PuzzleError as error:
        pytest.skip(str(error))
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def visit(browser):
    """Opens a page in a tab that fails its test on any outside request or console error."""
    problems = []

    def outside(url):
        return url.startswith("http") and not url.startswith("http://127.0.0.1:")

    def open_tab(place, **device):
        tab = browser.new_page(**device)
        tab.route(outside, lambda route: route.abort())
        tab.on("requestfailed", lambda request: problems.append(request.url))
        tab.on("console", lambda line: line.type == "error" and problems.append(line.text))
        tab.on("pageerror", lambda error: problems.append(error.message))
        tab.goto(place if isinstance(place, str) else place.as_uri())
        if device.get("java_script_enabled", True):
            settle(tab)
        return tab

    yield open_tab
    found = list(problems)
    for context in browser.contexts:
        context.close()
    assert found == []


def settle(tab):
    """Wait for the maths and the interactive figures."""
    tab.evaluate("new Promise(done => MathJax.Hub.Queue(done))")
    tab.wait_for_function("!document.querySelector('figure:has(script):not(.live)')")


def middle(locator):
    """Bring something to the middle of the screen, and return where that is."""
    locator.evaluate("node => node.scrollIntoView({block: 'center'})")
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def swipe(locator, right, down):
    """Drag a finger from the middle of something."""
    x, y = middle(locator)
    session = locator.page.context.new_cdp_session(locator.page)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 8, "touchEnd"]):
        points = [{"x": x + right * step / 8, "y": y + down * step / 8}] * (kind != "touchEnd")
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        locator.page.evaluate("new Promise(requestAnimationFrame)")
