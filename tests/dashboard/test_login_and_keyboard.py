from playwright.sync_api import expect

from tests.dashboard.support import Dashboard, tab_to


def test_a_failed_record_is_opened_mended_and_previewed_by_keyboard_alone(page, shop):
    page.goto(f"{shop.url}/jobs/test/failures")
    for element in (page.locator("#exceptions summary"), page.get_by_role("link", name="Try in the editor").first):
        tab_to(page, element)
        page.keyboard.press("Enter")
    expect(page.locator("#preview header")).to_contain_text("1 failed")
    page.keyboard.type('e_set("slow", 1)')  # The link has selected the line that failed.
    tab_to(page, page.get_by_role("button", name="Preview"))
    page.keyboard.press("Enter")
    expect(page.locator("#preview header")).to_contain_text("1 delivered, 0 dropped, 0 failed")


def test_a_browser_needs_the_login_and_the_editor_s_calls_carry_it(browser, job):
    job.configure("KEEP").env["SHARDMILL_LOGIN"] = "ida:a-long-password"
    url = f"{Dashboard(job).url}/jobs/test/rules"
    with browser.new_context(http_credentials={"username": "ida", "password": "mistyped"}) as context:
        assert context.new_page().goto(url).status == 401
    with browser.new_context(http_credentials={"username": "ida", "password": "a-long-password"}) as context:
        page = context.new_page()
        page.goto(url)
        page.get_by_label("Records to try").fill("one")
        page.get_by_role("button", name="Preview").click()
        expect(page.locator("#preview header")).to_contain_text("1 delivered")
