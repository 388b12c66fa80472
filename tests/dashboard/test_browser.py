import re
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect

from tests.dashboard.support import API, HOSTILE, MENDED_RULES, Dashboard, write_shop


def hover_text(page, chart):
    """At the newest point, which is near the right edge."""
    area = page.locator(f"{chart} .nsewdrag")
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    page.mouse.move(box["x"] + box["width"] - 4, box["y"] + 30, steps=3)
    return page.locator(f"{chart} .hoverlayer")


def test_figures_and_controls_do_not_wait_for_the_chart_library(page, shop):
    held = []
    page.route("**/vendor/*", lambda route: held.append(route))
    page.goto(shop.url, wait_until="domcontentloaded")
    expect(page.locator(".figure .value")).to_have_text(["100", "90", "3", "90%", "Not known", "Not known"])
    page.get_by_role("link", name="30d").click()
    expect(page.get_by_text("Last 30 d")).to_be_visible()
    assert page.url.endswith("?range=30d")
    assert "immutable" in shop.http.head(held[0].request.url).headers["cache-control"]
    held[0].abort()


def test_graphs_show_time_and_value_switch_units_and_take_a_range_by_calendar(page, shop):
    page.goto(f"{shop.url}/jobs/test?range=1d")
    expect(page.locator(".chart .cartesianlayer")).to_have_count(9)
    expect(hover_text(page, "#chart-throughput")).to_contain_text(re.compile(r"\d\d:\d\d:00.*read: [\d.]+ B/s"))
    page.get_by_role("link", name="events", exact=True).click()
    expect(page.locator("#chart-throughput .legend")).to_contain_text("backfills")

    page.get_by_role("button", name="Custom").click()
    page.get_by_label("From", exact=True).fill("2026-03-01T08:00")
    page.get_by_label("To", exact=True).fill("2026-03-02T08:00")
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_text("2026-03-01 08:00:00 to 2026-03-02 08:00:00")).to_be_visible()
    kept = {"throughput": ["events"], "from": ["2026-03-01T00:00:00Z"], "to": ["2026-03-02T00:00:00Z"]}
    assert parse_qs(urlsplit(page.url).query) == kept
    expect(page.locator("#read")).to_have_text("0")


def test_log_content_stays_text_in_tables_labels_and_hover_texts(page, shop):
    page.goto(f"{shop.url}/jobs/test/shards")
    expect(page.locator("#chart-shards .legend")).to_contain_text(HOSTILE.replace("/", ""))
    page.get_by_role("link", name="Query").click()
    page.get_by_label("A search statement").fill(f'* | select who, count(*) as "{HOSTILE}" group by who')
    page.get_by_label("Target").select_option("errors")
    page.get_by_label("Time range").select_option("1d")
    page.get_by_role("button", name="Run").click()
    expect(page.locator("#result td")).to_have_text([HOSTILE, "20"])
    page.locator("#chart-result .nsewdrag").hover()
    expect(page.locator("#chart-result .hoverlayer")).to_contain_text(f"{HOSTILE}: 20")
    assert page.locator("main img, svg a").count() == 0


def test_an_exception_leads_to_the_editor_where_a_fixed_script_is_previewed(page, shop):
    page.goto(shop.url)
    page.locator("#exceptions td a").click()
    expect(page.locator(".script-line")).to_contain_text('ct_int(v("took"))')
    page.locator("#exceptions").get_by_role("link", name="Try in the editor").first.click()
    expect(page.locator("#preview header")).to_contain_text("1 failed")
    page.get_by_label("Script").fill(MENDED_RULES)
    page.get_by_label("Records to try").fill(f"INFO {HOSTILE} took long ms\nINFO web needed 5 ms")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#preview header")).to_contain_text("0 failed, 1 with a warning")
    expect(page.locator("#preview dd").nth(2)).to_contain_text(HOSTILE)
    expect(page.locator("#preview mark").last).to_contain_text("INFO web")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert download.value.path().read_text() == MENDED_RULES


def test_an_alert_made_from_a_graph_fires_and_can_be_silenced_and_deleted(page, shop):
    page.goto(shop.url)
    page.locator("#graph-backlog").get_by_role("link", name="Create alert").click()
    expect(page.get_by_label("Name")).to_have_value("Backlog too high")
    expect(page.get_by_label("Figure")).to_have_value("backlog")
    page.get_by_label("Is above").fill("")
    page.get_by_role("button", name="Save alert").click()
    expect(page.locator("[data-problem]")).to_contain_text("needs “Is above” or “Or below”")
    page.get_by_label("Or below").fill("1000000")
    page.get_by_role("button", name="Save alert").click()

    alert = page.locator("#active .item", has_text="Backlog too high")
    expect(alert).to_contain_text("What to do")
    alert.get_by_role("button", name="Silence for 1 h").click()
    expect(alert).to_contain_text("silenced")
    expect(page.locator("#history")).to_contain_text("Backlog too high")
    page.get_by_role("button", name="End now").click()
    expect(alert).not_to_contain_text("silenced")
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("#rules")).not_to_contain_text("Backlog too high")


def test_pages_fit_a_phone_and_follow_the_theme(page, shop):
    page.set_viewport_size({"width": 360, "height": 740})
    for path in ("", "/test", "/test/shards", "/test/failures", "/test/alerts", "/test/query?query=*", "/test/rules"):
        page.goto(f"{shop.url}/jobs{path}")
        expect(page.locator(".chart:not(:has(.cartesianlayer))")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 24)")
    page.locator("#theme").click()
    page.goto(f"{shop.url}/jobs")
    expect(page.locator("body")).to_have_css("background-color", "rgb(244, 245, 247)")


def test_a_live_job_is_paused_resumed_and_replayed_and_an_outage_is_announced(page, job, server):
    dashboard = Dashboard(write_shop(job).use(server))
    page.clock.install()

    def soon(selector, text):
        """Winds the page's clock on, in place of waiting for its next refresh."""
        for _ in range(200):
            if text in " ".join(page.locator(selector).all_inner_texts()):
                return
            page.clock.fast_forward(5000)
            page.wait_for_timeout(200)
        raise AssertionError(f"no '{text}' in {page.inner_text('main')}")

    page.route("**/vendor/*", lambda route: route.abort())
    page.goto(dashboard.url)
    soon("main", "No job has run")
    job.follow()
    soon("#jobs", "100")
    page.get_by_role("link", name="test", exact=True).click()
    page.get_by_role("button", name="Pause").click()
    soon("#state", "paused")
    assert dashboard.get(API)["paused"]
    job.append("in/web.log", "INFO web took 5 ms\n")
    page.get_by_role("button", name="Resume").click()
    soon("#read", "101")

    job.write("rules.dsl", MENDED_RULES)
    page.get_by_role("link", name="Failures").click()
    page.get_by_role("button", name="Replay all").click()
    soon("#letters", "3 read, 3 delivered")
    assert len(job.events()) == 74

    server.kill()
    soon("#banner", "Redis is unreachable")
    expect(page.locator("#letters")).to_contain_text("No dead letters")
    assert dashboard.http.get("/healthz").status_code == 503
    server.start()
    page.clock.fast_forward(5000)
    expect(page.locator("#banner")).to_be_hidden()
    dashboard.process.stop()
    soon("#offline:visible", "does not answer")
