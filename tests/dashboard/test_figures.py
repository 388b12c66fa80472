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


def test_a_target_without_events_is_listed(shop):
    assert shop.get(f"{API}/series?from=3d&to=2d")["totals"]["targets"] == {"default": 0, "errors": 0}
