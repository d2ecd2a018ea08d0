"""The console in headless Chromium. Screenshots are left in build/screenshots."""

import shutil
import signal

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from outputs import KafkaOutput
from receiver import Answer, Receiver
from rig import ROOT, wait_until
from rig.store import PASSWORD
from web import fetch, metric

MARKUP = "<img src=x onerror=alert(1)><b id=planted>"


class Console:
    def __init__(self, driver):
        self.driver = driver

    def open(self, server, page=""):
        self.driver.get(f"http://tidemark:{PASSWORD}@127.0.0.1:{server.http}/#/{page}")

    def text(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(n => n.innerText).join()"
        return self.driver.execute_script(script, selector)

    def shows(self, selector, text):
        wait_until(lambda: text in self.text(selector), f"{text!r} in {selector}")

    def press(self, label):
        self.driver.find_element(By.XPATH, f"//*[self::a or self::button][.='{label}']").click()

    def enter(self, **fields):
        for name, text in fields.items():
            self.driver.find_element(By.NAME, name).clear()
            self.driver.find_element(By.NAME, name).send_keys(text)

    def check(self, name):
        """No name or value has become an element, and nothing was refused or has thrown."""
        (ROOT / "build/screenshots").mkdir(exist_ok=True)
        self.driver.save_screenshot(str(ROOT / f"build/screenshots/{name}.png"))
        assert not self.driver.find_elements(By.CSS_SELECTOR, "#planted, main img")
        assert self.driver.get_log("browser") == []


@pytest.fixture
def console(tmp_path):
    options = webdriver.ChromeOptions()
    options.add_argument("--headless=new")
    options.add_argument("--no-sandbox")  # It has none under root.
    options.add_argument("--window-size=1280,1300")
    options.add_argument("--disable-dev-shm-usage")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.add_argument(f"--user-data-dir={tmp_path}/browser")
    with webdriver.Chrome(options=options, service=Service(shutil.which("chromedriver"))) as driver:
        yield Console(driver)


def test_a_feed_is_created_watched_and_ended_with_names_that_look_like_html(
    console, db15, own_store
):
    table = f'"{MARKUP}"'
    db15.sql(f"CREATE TABLE {table} (k text)", f"INSERT INTO {table} VALUES ('</td>{MARKUP}')")
    server = own_store(db15.uri)
    console.open(server)
    console.shows("main", "no feeds yet")
    console.press("New feed")
    console.shows("h1", "New feed")
    console.enter(tables=table, sink="nodelocal://1/it's")
    console.press("Create")
    console.shows(".notice.bad", MARKUP)
    console.shows(".notice.bad .remedy", "ADD PRIMARY KEY")
    console.check("form")
    db15.sql(f"ALTER TABLE {table} ADD PRIMARY KEY (k)")
    console.press("Check")
    console.shows(".notice.good", "Nothing stands")
    assert db15.is_untouched()
    console.press("Create")

    console.shows("h1", MARKUP)
    console.shows(".sample", f"</td>{MARKUP}")
    console.shows(".spans", "at the frontier")
    console.shows(".charts", "Retained WAL")
    console.shows(".dygraph-axis-label-y", "0")
    console.check("feed")
    for label, status in [("Pause", "paused"), ("Resume", "running")]:
        console.press(label)
        console.shows("h1 .badge", status)
        assert server.job(1)["status"] == status
    console.press("Cancel")
    console.driver.switch_to.alert.dismiss()
    assert server.job(1)["status"] == "running"
    console.press("Cancel")
    console.driver.switch_to.alert.accept()
    console.shows("h1 .badge", "canceled")
    assert db15.is_untouched()
    console.press("Feeds")
    console.shows(".feeds", MARKUP)
    console.check("list")
    assert server.stop() == 0
    console.shows("#offline", "does not answer")


def test_a_stalled_sink_shows_in_the_console_in_readyz_and_in_the_metrics(
    console, db15, kafka, own_store
):
    db15.sql("CREATE TABLE t (k int PRIMARY KEY)")
    server = own_store(db15.uri)
    server.sql("CREATE CHANGEFEED FOR t INTO 'null://'")
    server.sql(f"CREATE CHANGEFEED FOR t INTO '{KafkaOutput(kafka, 't').uri}'")
    console.open(server)
    console.shows(".badge", "running,running")
    kafka.process.send_signal(signal.SIGSTOP)
    try:
        db15.sql("INSERT INTO t VALUES (1)")
        console.shows(".badge", "stalled,running")
        reply = fetch(server.http, "/readyz")
        assert (reply.status, reply.text) == (503, "job 2 has stalled at its sink\n")
        assert fetch(server.http, "/healthz").status == 200
        assert metric(server.http, "tidemark_job_stalled", job_id="2", scope="default") == 1
        assert metric(server.http, "tidemark_job_stalled", job_id="1", scope="default") == 0
        assert metric(server.http, "tidemark_blocked_seconds_total", stage="sink") >= 15
        assert metric(server.http, "tidemark_ready") == 0
        console.open(server, "jobs/2")
        console.shows(".holder.bad", "Sink")
        console.shows(".notice.bad .remedy", "check the brokers")
        console.check("stalled")
    finally:
        kafka.process.send_signal(signal.SIGCONT)
    console.shows("h1 .badge", "running")
    assert fetch(server.http, "/readyz").status == 200


def test_another_site_cannot_use_the_password_that_the_browser_keeps(console, store):
    store.sql("CREATE TABLE t (k int PRIMARY KEY)", "CREATE CHANGEFEED FOR t INTO 'null://'")
    console.open(store)
    console.shows(".badge", "running")
    with Receiver(lambda request: Answer(body=b"hello")) as other:
        console.driver.get(other.url)
        send = """const [url, done] = arguments;
            fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include'})
                .then(() => done(true), done)"""
        url = f"http://127.0.0.1:{store.http}/api/jobs/1/cancel"
        assert console.driver.execute_async_script(send, url) is True
    assert store.job(1)["status"] == "running"
