"""Drives the console in headless Chromium. Screenshots are left in build/screenshots."""

import contextlib
import shutil

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from rig import ROOT, wait_until
from rig.store import PASSWORD

MARKUP = "<img src=x onerror=alert(1)><b id=planted>"


class Console:
    def __init__(self, driver):
        self.driver = driver

    def open(self, server, page=""):
        self.driver.get(f"http://tidemark:{PASSWORD}@127.0.0.1:{server.http}/#/{page}")

    def emulate(self, width, scheme="light", height=900):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def each(self, selector, expression):
        """The JavaScript expression's value for each node `n` that matches."""
        script = f"return [...document.querySelectorAll(arguments[0])].map(n => {expression})"
        return self.driver.execute_script(script, selector)

    def text(self, selector):
        return ",".join(self.each(selector, "n.innerText"))

    def shows(self, selector, text):
        try:
            wait_until(lambda: text in self.text(selector), f"{text!r} in {selector}")
        except Exception:
            print(self.text("body"), self.driver.get_log("browser"))
            raise

    @property
    def statement(self):
        return self.field("statement").get_property("value")

    def find(self, way, selector):
        """Waits for a match that a user could act on. While a dialog is open, it is in there."""

        def usable():
            scope = self.driver.find_elements(By.CSS_SELECTOR, "dialog") or [self.driver]
            with contextlib.suppress(StaleElementReferenceException):
                nodes = scope[0].find_elements(way, selector)
                return next((n for n in nodes if n.is_displayed() and n.is_enabled()), None)

        node = wait_until(usable, selector)
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", node)
        return node

    def field(self, name):
        quoted = name.replace('"', r"\"")
        return self.find(By.CSS_SELECTOR, f'[name="{quoted}"]')

    def button(self, label):
        return self.find(By.XPATH, f'.//*[self::a or self::button][.="{label}" or span="{label}"]')

    def press(self, label):
        self.button(label).click()

    def tick(self, value):
        self.find(By.XPATH, f".//input[@value='{value}']").click()

    def choose(self, name, label):
        Select(self.field(name)).select_by_visible_text(label)

    def enter(self, name, text):
        self.field(name).clear()
        self.field(name).send_keys(text)

    def check(self, name, refusals=0):
        """No text has become markup, nothing sticks out, and only `refusals` requests failed."""
        (ROOT / "build/screenshots").mkdir(exist_ok=True)
        self.driver.save_screenshot(str(ROOT / f"build/screenshots/{name}.png"))
        assert not self.driver.find_elements(By.CSS_SELECTOR, "#planted, main img")
        assert self.each("html", "n.scrollWidth <= n.clientWidth") == [True]
        log = self.driver.get_log("browser")
        assert [entry["source"] for entry in log] == ["network"] * refusals, log


@contextlib.contextmanager
def open_console(directory):
    options = webdriver.ChromeOptions()
    options.add_argument("--headless=new")
    options.add_argument("--no-sandbox")  # It has none under root.
    options.add_argument("--window-size=1280,1300")
    options.add_argument("--disable-dev-shm-usage")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.add_argument(f"--user-data-dir={directory}/browser")
    with webdriver.Chrome(options=options, service=Service(shutil.which("chromedriver"))) as driver:
        yield Console(driver)
