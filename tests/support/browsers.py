"""Opens pages in a real browser, with no network."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

NO_NETWORK = ("background-networking", "component-update", "sync", "quic")
PHONE = 390


@contextmanager
def chromium():
    with sync_playwright() as driver:
        flags = [f"--disable-{name}" for name in NO_NETWORK]
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


def opened(browser, path, width=1280):
    """Returns the page once it has loaded. A narrow one has a touch screen."""
    is_phone = width <= PHONE
    viewport = {"width": width, "height": 700 if is_phone else 800}
    page = browser.new_page(viewport=viewport, has_touch=is_phone, offline=True)
    page.goto(path.as_uri())
    page.wait_for_function("(document.querySelector('#screen video')?.readyState ?? 2) >= 2")
    return page


def time_in(page):
    page.wait_for_function("!document.querySelector('video').seeking")
    return page.evaluate("document.querySelector('video').currentTime")


def is_in_view(locator):
    """Tells whether all of an element is on the screen, with nothing over its centre."""
    return locator.evaluate("""element => {
        const {left, top, right, bottom} = element.getBoundingClientRect();
        const front = document.elementFromPoint((left + right) / 2, (top + bottom) / 2);
        return left >= -1 && top >= -1 && right <= innerWidth + 1 && bottom <= innerHeight + 1
            && element.contains(front);
    }""")
