"""
An operator's questions, in Chromium, inside the UI of a live Airflow below a URL prefix.

The tests share that Airflow, and the last stops its scheduler. SCREENSHOTS names a folder to keep pictures in.
"""

import json
import os
import re
import shutil
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from demo.sandbox import Sandbox, free_port, wait_for
from tests import servers
from tests.deployment import Deployment
from tests.support import ROOT, append_rows, write

pytestmark = pytest.mark.servers
browsing = pytest.importorskip("playwright.sync_api")
expect = browsing.expect

DAGS = """
    pipelines = {
        "orders": FileArrival(DATA / "orders", pattern="*.csv", per_file=True),
        "exports": FileArrival(DATA / "exports", quiet_period="2h"),
        "revenue": TableUpdate([Table(DATA / name, name=f"main.shop.{name}") for name in ("sales", "rates")]),
        "partner_feed": SqlChange(conn_id="partner", query="SELECT count(*) FROM t -- <b>"),
        "misspelt": FileArrival(DATA / "ordres<b>"),
        "daily_roll_up": TumblingWindow("2026-01-01", "1d", "2026-01-02", depends_on=WindowDependency("load")),
        "load": TumblingWindow("2026-01-01", "8h", "2026-01-02"),
    }
    for dag_id, trigger in pipelines.items():
        with LakeflowDag(dag_id, trigger) as dag:
            @task
            def work(changes=(), dag_run=None):
                assert "bad" not in str(changes)
                assert (DATA / "mended").exists() or "T08:00" not in str(dag_run.logical_date).replace(" ", "T")
            work(dag.changes) if dag_id == "orders" else work()
"""
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    port, data = free_port(), tmp_path_factory.mktemp("data")
    settings = {
        "AIRFLOW__API__PORT": port,
        "AIRFLOW__API__BASE_URL": f"http://127.0.0.1:{port}/team",
        "AIRFLOW__CORE__AUTH_MANAGER": "choosy.Choosy",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,reader:viewer",
        "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": 120,
        "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": 0.5,
    }
    sandbox = Sandbox.create(tmp_path_factory.mktemp("airflow"), servers.PLAIN_PYTHON, **settings)
    write(sandbox.home / "passwords.json", json.dumps(dict.fromkeys(("admin", "reader"), sandbox.password)))
    (sandbox.home / "config").mkdir()
    shutil.copy(ROOT / "tests" / "ui" / "choosy.py", sandbox.home / "config")
    for name in ("orders/good.csv", "orders/bad.csv", "orders/notes.txt", "exports/part-0"):
        write(data / name)
    write(data / "orders" / "old.csv", age=86_400)
    append_rows(data / "sales")
    Deployment(sandbox, "all", data).write(DAGS)
    sandbox.data = data
    with sandbox:
        sandbox.finished("orders", 2)
        sandbox.finished("load", 3)
        for dag_id, field in (
            ("exports", "held"),
            ("revenue", "held"),
            ("partner_feed", "error"),
            ("misspelt", "missing"),
        ):
            wait_for(
                lambda dag_id=dag_id, field=field: (sandbox.state(dag_id, "health") or {}).get(field), dag_id
            )
        yield sandbox


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=90_000)
    with browsing.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=servers.program("chromium"), args=QUIET)


class Tab:
    """A browser tab on Airflow's UI. ``frame`` is the page inside it."""

    def __init__(self, airflow, context):
        self.airflow, self.context, self.page = airflow, context, context.new_page()
        self.frame = self.page.frame_locator("iframe")
        self.main = self.frame.locator("main")
        self.faults = []
        context.set_default_timeout(90_000)
        context.on("request", lambda request: self._note(request.url))
        self.page.on(
            "console", lambda message: "Content Security" in message.text and self.faults.append(message.text)
        )

    def _note(self, url):
        if not url.startswith((self.airflow.url.removesuffix("team"), "data:", "blob:")):
            self.faults.append(url)

    def reset(self):
        self.page.set_viewport_size({"width": 1280, "height": 900})
        self.page.emulate_media(color_scheme="light")
        self.sign_in_as("admin")
        if self.page.url != "about:blank":
            self.page.evaluate("localStorage.removeItem('timezone'); localStorage.setItem('theme', 'system')")
        self.faults.clear()

    def sign_in_as(self, user):
        login = {"username": user, "password": self.airflow.password}
        token = self.airflow.client.post("/auth/token", json=login).json()["access_token"]
        self.context.add_cookies(
            [{"name": "_token", "value": token, "domain": "127.0.0.1", "path": "/team/"}]
        )

    def log_in(self):
        self.page.fill("[name=username]", "admin")
        self.page.fill("[name=password]", self.airflow.password)
        self.page.click("[type=submit]")

    def open(self, *links):
        if self.page.url.startswith(f"{self.airflow.url}/plugin/lakeflow"):
            # Airflow's UI is slow to load, so only the frame starts again.
            with self.page.frames[1].expect_navigation():
                self.frame.get_by_role("link", name="Lakeflow triggers").click()
        else:
            self.page.goto(f"{self.airflow.url}/plugin/lakeflow")
        expect(self.main.locator("#filters")).to_be_visible()
        for name in links:
            self.main.get_by_role("link", name=name, exact=True).click()
            expect(self.main.locator("h1")).to_have_text(name)

    def search(self, text):
        self.frame.get_by_role("searchbox").fill(text)
        self.page.keyboard.press("Enter")
        expect(self.main.locator("h1")).to_contain_text(f"“{text}”")

    def refresh(self):
        self.main.evaluate("() => refresh()")

    def picture(self, name):
        if folder := os.environ.get("SCREENSHOTS"):
            self.page.screenshot(path=f"{folder}/{name}.png")


@pytest.fixture(scope="module")
def shared_tab(airflow, browser):
    return Tab(airflow, browser.new_context())


@pytest.fixture
def tab(shared_tab):
    shared_tab.reset()
    yield shared_tab
    assert shared_tab.faults == []


def test_what_needs_attention_is_named_first_and_can_be_filtered(tab):
    tab.open()
    expect(tab.main.locator("h1")).to_have_text(
        "5 of 7 DAGs need attention: load (failed or missing windows), orders (failed runs), "
        "partner_feed (source error) and 2 more"
    )
    expect(tab.main.locator("#dag-misspelt")).to_contain_text("ordres<b> to be created")
    tab.picture("overview")
    tab.main.get_by_role("link", name="Failed runs").click()
    expect(tab.main.locator(".name")).to_have_text(["orders"])


def test_what_is_held_why_and_until_when_in_the_chosen_time_zone(tab, airflow):
    tab.open("exports")
    tab.page.evaluate("""localStorage.setItem("timezone", '"Asia/Tokyo"')""")
    until = datetime.fromisoformat(airflow.state("exports", "health")["holds"][0]["until"])
    in_tokyo = until.astimezone(ZoneInfo("Asia/Tokyo"))
    expect(tab.main.locator("#held")).to_contain_text(
        f"waiting for the quiet period, until {in_tokyo:%Y-%m-%d %H:%M:%S}"
    )
    expect(tab.main.locator("#held")).to_contain_text("part-0")


def test_what_fired_and_how_it_went(tab):
    tab.open("orders")
    expect(tab.main.locator("#chart")).to_contain_text("2 runs")
    expect(tab.main.locator("#chart rect.failed")).to_be_visible()
    tab.picture("data-dag")
    failed = tab.main.get_by_role("row").filter(has_text="bad.csv")
    expect(failed).to_contain_text("failed")
    failed.get_by_role("link").click()
    tab.page.wait_for_url(re.compile("/team/dags/orders/runs/asset_triggered"))
    tab.page.get_by_text("Task Instances").first.wait_for()


def test_what_became_of_a_file_or_a_table(tab):
    tab.open()
    for text, answer in {
        "GOOD.csv": "took it",
        "notes.txt": "No filter of the trigger matches it",
        "old.csv": "It was there before",
        "part-0": "waiting for the quiet period",
        "main.shop.sales": "waiting for a commit to main.shop.rates",
        "never.csv": "It may not have arrived",
    }.items():
        tab.search(text)
        expect(tab.main).to_contain_text(answer)
    tab.search("orders/")
    tab.picture("search")


def test_reader_of_one_dag_sees_no_other_and_is_offered_nothing(tab):
    tab.sign_in_as("reader")
    tab.open()
    expect(tab.main.locator(".name")).to_have_text(["orders"])
    tab.search("part-0")
    expect(tab.main).to_contain_text("Nothing is known")
    expect(tab.main).not_to_contain_text("exports")
    tab.open("orders")
    expect(tab.main.get_by_role("button")).to_have_count(0)


def test_error_names_its_connection_which_can_be_tested(tab, airflow):
    tab.open("partner_feed")
    expect(tab.main.locator("#problems")).to_contain_text('Check the connection "partner"')
    tab.main.get_by_role("button", name="Test the connection").click()
    expect(tab.main.locator(".notice.failing")).to_contain_text("Check the connection “partner”")
    tab.picture("test")
    tab.open("orders")
    tab.main.get_by_role("button", name="Test the connection").click()
    expect(tab.main).to_contain_text("It works.")


def test_what_blocks_a_window_and_rerunning_it(tab, airflow):
    tab.open("daily_roll_up")
    expect(tab.main.locator("#windows")).to_contain_text(
        re.compile(r"load 2026-01-01 08:00:00 UTC\s+\(failed\)")
    )
    write(airflow.data / "mended")
    tab.open("load")
    tab.picture("window-dag")
    tab.main.get_by_role("button", name="See what would run").click()
    expect(tab.main.locator("tbody tr")).to_contain_text(["2026-01-01 08:00:00"])
    tab.main.get_by_role("button", name="Rerun 1 window").click()
    expect(tab.main).to_contain_text("Queued 1 run.")
    assert airflow.finished("daily_roll_up")[0]["state"] == "success"
    tab.main.get_by_role("link", name="Audit log").click()
    tab.page.get_by_text("lakeflow.rerun").first.wait_for()


def test_replaying_what_never_ran(tab, airflow):
    tab.open("orders")
    tab.main.get_by_label("From").fill("2020-01-01T00:00")
    tab.main.get_by_role("button", name="See what would run").click()
    expect(tab.main.locator("tbody tr")).to_contain_text(["old.csv"])
    tab.picture("replay")
    tab.main.get_by_role("button", name="Start 1 run").click()
    expect(tab.main.get_by_role("row").filter(has_text="old.csv")).to_contain_text("success")


@pytest.mark.parametrize("width", [390, 768])
def test_narrow_window_is_readable_in_airflows_own_theme(tab, width):
    tab.page.set_viewport_size({"width": width, "height": 1100})
    theme = "dark" if width == 768 else "light"
    tab.page.emulate_media(color_scheme="light" if theme == "dark" else "dark")
    tab.open()
    tab.main.evaluate(
        f"() => localStorage.setItem('theme', '{theme}')"
    )  # Airflow hears only of others' writes.
    for links in ((), ("orders",), ("daily_roll_up",)):
        tab.open(*links)
        tab.picture(f"{theme}-{width}-{''.join(links)}")
        assert tab.main.evaluate("() => document.documentElement.scrollWidth <= innerWidth")
        assert tab.main.locator("tbody tr td:nth-child(3)").first.bounding_box()["width"] > 130
    expect(tab.frame.locator("html")).to_have_css("color-scheme", theme)


def test_refresh_keeps_the_readers_place(tab, airflow):
    tab.page.set_viewport_size({"width": 1280, "height": 400})
    tab.open("orders")
    field = tab.main.get_by_label("From")
    field.fill("2026-02-03T04:05")
    top = field.bounding_box()["y"]
    write(airflow.data / "orders" / "new.csv")
    expect(tab.main).to_contain_text("new.csv")
    expect(field).to_be_focused()
    expect(field).to_have_value("2026-02-03T04:05")
    assert abs(field.bounding_box()["y"] - top) < 5
    tab.page.reload()
    expect(tab.main.locator("h1")).to_have_text("orders")


def test_keyboard_alone_reaches_a_dag(tab):
    tab.open()
    tab.frame.get_by_role("searchbox").focus()
    for _ in range(60):
        if tab.main.evaluate("() => document.activeElement.textContent") == "revenue":
            break
        tab.page.keyboard.press("Tab")
    tab.page.keyboard.press("Enter")
    expect(tab.main.locator("h1")).to_have_text("revenue")


def test_page_outlives_time_offline(tab):
    tab.open()
    tab.context.set_offline(True)
    expect(tab.frame.get_by_text("Airflow cannot be reached")).to_be_visible()
    expect(tab.main).to_contain_text("orders")
    tab.context.set_offline(False)
    expect(tab.frame.get_by_text("Airflow cannot be reached")).to_be_hidden()


def test_logging_in_again_comes_back_and_never_puts_airflow_inside_itself(tab):
    tab.open("orders")
    tab.context.clear_cookies()
    tab.refresh()
    tab.frame.get_by_role("link", name="Log in again").click()
    tab.log_in()
    expect(tab.main.locator("h1")).to_have_text("orders")
    assert len(tab.page.frames) == 2


def test_ctrl_click_opens_another_tab(tab):
    tab.open()
    with tab.context.expect_page() as opened:
        tab.main.locator("#dag-orders .latest a").first.click(modifiers=["Control"])
    opened.value.wait_for_url(re.compile("/team/dags/orders/runs/"))
    opened.value.close()
    assert "/plugin/lakeflow" in tab.page.url


def test_address_without_a_slash_leads_to_the_page_through_the_login(tab, airflow):
    tab.context.clear_cookies()
    tab.page.goto(f"{airflow.url}/lakeflow")
    assert "orders" not in tab.page.content()
    tab.page.get_by_role("link", name="Log in to Airflow").click()
    tab.log_in()
    expect(tab.page.locator("#dag-orders")).to_be_visible()


def test_airflows_own_pages_say_what_a_dag_watches(tab, airflow):
    tab.page.goto(f"{airflow.url}/dags")
    expect(tab.page.get_by_text("When files (*.csv) are created").first).to_be_visible()
    expect(tab.page.locator("body")).not_to_contain_text("FileArrival-")
    tab.picture("dag-list")
    [asset] = airflow.assets("orders")
    tab.page.goto(f"{airflow.url}/assets/{asset['id']}")
    expect(tab.page.get_by_text("When files (*.csv) are created").first).to_be_visible()
    tab.picture("asset")
    tab.page.click("a[href$=lakeflow-asset]")  # The tab has only an icon in so narrow a panel.
    expect(tab.main.locator("h1")).to_have_text("orders")
    assert "unrecognized asset_expression" not in (airflow.home / "api-server.log").read_text()


def test_stopped_scheduler_is_in_the_headline(tab, airflow):
    tab.open()
    airflow.kill("scheduler")
    expect(tab.main.locator("h1")).to_contain_text("No scheduler.")
