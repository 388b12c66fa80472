import csv
import json
import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.dashboard.support import API, HOSTILE, Dashboard, tab_to
from tests.logstore.support import NOON, Store
from tests.support import Job

TRACE = "java.lang.NullPointerException: no cart\n\tat shop.Cart.total(Cart.java:7)"
ODD = f'{HOSTILE} "a\\b" | or'
EVENTS = [
    *({"__time__": NOON, "n": n, "path": "/a/b" if n % 2 else "/a"} for n in range(150)),
    *({"__time__": NOON + 3600, "n": n, "path": ODD, "stack": TRACE, HOSTILE: "=1+1"} for n in range(150, 179)),
]


@pytest.fixture(scope="module")
def dashboard(tmp_path_factory):
    job = Job(tmp_path_factory.mktemp("explorer"))
    stores = {name: {"type": "logstore", "path": name} for name in ("store", "growing")}
    job.configure(targets={"screen": {"type": "stdout"}, **stores, "files": {"type": "files", "path": "out"}})
    Store(job.folder).write(EVENTS)
    job.write("out/1-files.jsonl", "\n".join(map(json.dumps, EVENTS)))
    try:
        yield Dashboard(job)
    finally:
        job.close()


def visit(page, dashboard, **parameters):
    page.goto(f"{dashboard.url}/jobs/test/query?{urlencode(parameters)}")


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    return list(csv.reader(download.value.path().read_text().splitlines(keepends=True)))


@pytest.mark.parametrize("target", ["store", "files"])
def test_values_filter_the_histogram_zooms_and_the_url_holds_it_all(page, dashboard, target):
    visit(page, dashboard, target=target, zone="Asia/Shanghai")
    total, search = page.locator("#total"), page.get_by_label("A search statement")
    page.locator("#field-path summary").click()
    page.get_by_role("button", name="Exclude path /a", exact=True).click()
    expect(total).to_have_text("104 events")
    expect(page.locator("#field-path .events")).to_have_text(["75", "29"])
    page.locator("#field-path .name", has_text="<img").click()
    expect(total).to_have_text("29 events")
    page.locator(".line").first.click()

    page.reload()
    expect(page.locator("#field-path .name")).to_have_text([ODD])
    expect(page.locator(".whole:visible dd > div")).to_have_text(["178", ODD, TRACE, "=1+1"])
    assert page.locator("main img").count() == 0
    page.go_back()
    expect(search).to_have_value('not path = "/a"')
    expect(total).to_have_text("104 events")

    box = page.locator("#histogram").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] - 30, box["y"] + 20)
    page.mouse.up()
    expect(total).to_have_text("75 events")
    expect(page.get_by_label("From", exact=True).first).to_have_value("2026-03-01T20:00")
    page.get_by_label("Time zone").fill("UTC")
    page.keyboard.press("Enter")
    expect(page.locator(".opener").first).to_have_text("2026-03-01 12:00:00")
    expect(total).to_have_text("75 events")


def test_events_are_searched_zoomed_filtered_paged_and_opened_by_keyboard_alone(page, dashboard):
    def use(element, key="Tab"):
        tab_to(page, element, key)
        page.keyboard.press("Enter")

    page.goto(f"{dashboard.url}/jobs/test/rules")
    use(page.get_by_role("link", name="Query"))
    expect(page.locator("#result th").first).to_contain_text("Time (Asia/Shanghai)")
    expect(page.get_by_label("Target").locator("option")).to_have_text(["store", "growing", "files", "metrics"])
    page.wait_for_load_state()  # The elements exist before the script that takes keys has run, but are not yet drawn.
    page.keyboard.press("/")
    page.keyboard.type("NullPointerException\n")
    use(page.locator("#suggestion a"))
    expect(page.locator("#result")).to_be_focused()
    tab_to(page, page.locator(".opener").first)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator(".whole:visible mark")).to_have_text(["java.lang.NullPointerException"])
    use(page.get_by_role("button", name="Only this n"))
    expect(page.get_by_label("A search statement")).to_have_value("*NullPointerException* and n = 177")

    page.keyboard.press("/")
    page.keyboard.press("Control+a")
    page.keyboard.type("*\n")
    expect(page.locator("#total")).to_have_text("179 events")
    tab_to(page, page.locator("#histogram"))
    for key in ("Home", "Shift+ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("#histogram output")).to_have_text("150 events 2026-03-01 20:00:00 to 2026-03-01 20:02:00")
    page.keyboard.press("Enter")
    expect(page.locator("#total")).to_have_text("150 events")
    use(page.get_by_role("link", name="Skip to the results"))
    use(page.get_by_role("link", name="Older").first)
    expect(page.locator("#result h2")).to_have_text("101 to 150 of 150")
    use(page.locator("#field-path summary"), "Shift+Tab")
    use(page.get_by_role("button", name="Only path /a/b"))
    expect(page.locator("#result h2")).to_have_text("1 to 75 of 75")


def test_the_tail_shows_new_events_and_a_download_is_the_table_as_shown(page, dashboard):
    store = Store(dashboard.job.folder, "growing")
    page.clock.install()
    visit(page, dashboard, target="growing", column="text")
    page.get_by_role("link", name="Live tail").click()
    expect(page.locator("#result")).to_contain_text("No events match yet")
    store.write([{"__time__": NOON, "text": "=first\nline"}])
    page.clock.fast_forward(2000)
    page.locator(".line").click()
    store.write([{"__time__": NOON, "text": "second"}])
    page.clock.fast_forward(2000)
    expect(page.locator("#tailing")).to_have_text("waits while you read")
    assert downloaded(page) == [["Time (UTC)", "text"], ["2026-03-01 12:00:00", "'=first\nline"]]
    page.locator(".line").click()
    page.clock.fast_forward(2000)
    expect(page.locator(".preview-text")).to_have_text(["second", "=first line"])


def test_the_table_of_sql_shows_times_in_the_zone_and_equals_its_download(page, dashboard):
    page.route("**/vendor/*", lambda route: route.abort())
    query = (
        "* | select __time__ - __time__ % 60 as t, 1500000000 + count(*) as size, random() as r group by t order by t"
    )
    visit(page, dashboard, query=query, zone="+08:00")
    header, *rows = downloaded(page)
    assert header == page.locator("#result th").all_inner_texts() == ["t (+08:00)", "size", "r"]
    assert [cell for row in rows for cell in row] == page.locator("#result td").all_inner_texts()
    assert rows[1][:2] == ["2026-03-01 21:00:00", "1500000029"]


def test_spl_gives_rows_that_open_and_sql_may_join_targets(page, dashboard):
    page.route("**/vendor/*", lambda route: route.abort())
    visit(page, dashboard, query="cart | where n = '150' | extend loud = upper(stack) | project n, loud")
    expect(page.locator("#result th")).to_have_text(["Time (UTC)", "n", "loud"])
    page.locator(".opener").click()
    expect(page.locator(".whole dd > div")).to_have_text(["150", TRACE.upper()])
    assert downloaded(page)[1] == ["2026-03-01 13:00:00", "150", TRACE.upper()]
    page.get_by_label("A search statement").fill("cart | select count(*) from store join files using (n)")
    page.keyboard.press("Enter")
    expect(page.locator("#result td")).to_have_text(["29"])


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"query": "a and ("}, "column 8"),
        ({"add": '"'}, "never closed"),
        ({"start": "x"}, "position"),
        ({"size": "501"}, "from 1 to 500"),
        ({"zone": "Mars"}, "Mars"),
        ({"target": "screen"}, "cannot be queried"),
    ],
)
def test_a_mistake_in_the_url_is_named_beside_the_form(dashboard, parameters, cause):
    answer = dashboard.http.get("/jobs/test/query", params=parameters)
    assert answer.status_code == 400 and re.search(f'(?s)<form id="query".*{cause}', answer.text)


def test_the_api_suggests_a_wider_search_too(dashboard):
    answer = dashboard.post(f"{API}/query", {"target": "files", "query": "NullPointerException"})
    assert answer["rows"] == [] and answer["remarks"][0].endswith("29 events: *NullPointerException*")
