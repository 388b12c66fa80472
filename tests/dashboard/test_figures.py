import time

from playwright.sync_api import expect

from tests.dashboard.support import API


def test_a_range_of_over_31_days_is_shortened_and_kept_on_the_alerts_tab(shop, page):
    page.route("**/vendor/*", lambda route: route.abort())
    page.goto(f"{shop.url}/jobs/test?range=90d")
    expect(page.locator("#read")).to_have_text("100")
    expect(page.locator("main")).to_contain_text("shortened to 31 days")
    for tab in ("Alerts", "Shards"):
        page.get_by_role("link", name=tab, exact=True).click()
        expect(page.locator(".tabs [aria-current]")).to_have_text(tab)
    assert page.url.endswith("/shards?range=90d")


def test_the_second_click_of_a_double_click_does_not_undo_pause(shop, page):
    page.route("**/vendor/*", lambda route: route.abort())
    page.goto(f"{shop.url}/jobs/test")
    try:
        page.get_by_role("button", name="Pause").click()
        resume = page.get_by_role("button", name="Resume")
        expect(resume).to_be_enabled()
        resume.dispatch_event("click", {"detail": 2})
        assert resume.is_enabled() and shop.get(API)["paused"]
    finally:
        shop.post(f"{API}/resume", {})


def test_the_failures_page_says_when_its_table_covers_only_part_of_the_range(shop):
    old = (int(time.time()) // 3600 - 240) * 3600
    assert "kept only by the half hour" in shop.http.get(f"/jobs/test/failures?from={old + 60}&to={old + 7200}").text
    for span in (f"from={old}&to={old + 7200}", "range=1h"):
        assert "kept only" not in shop.http.get(f"/jobs/test/failures?{span}").text


def test_a_target_without_events_is_listed(shop):
    assert shop.get(f"{API}/series?from=3d&to=2d")["totals"]["targets"] == {"default": 0, "errors": 0}


def test_a_job_whose_finite_run_is_over_does_not_claim_that_nothing_is_waiting(shop):
    job = shop.get(API)
    assert (job["state"], job["backlog_is_known"], job["catch_up_seconds"]) == ("idle", False, None)
