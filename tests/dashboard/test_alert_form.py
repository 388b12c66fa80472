from playwright.sync_api import expect

from tests.dashboard.support import API


def test_a_mistake_in_the_form_is_refused_under_the_label_of_its_input(page, shop):
    page.goto(f"{shop.url}/jobs/test/alerts/new?query=*&target=errors")
    page.get_by_label("Name").fill("mistaken")
    for name, wrong, right, message in [
        ("notify", "${A}\nhtp://127.0.0.1/x", "", "URL 2: no service has URLs that begin with 'htp://'; did you mean"),
        ("group_by", "levl", "", "An alert for each value of: no recent event has the field 'levl'"),
        ("query", "levl: ERROR", "* | select count(*) as n", "Query: no recent event has the field 'levl'; did you"),
        ("condition", "m > 1", "", "Rows that match: the query has no column 'm'; it has n"),
        ("repeat", "0s", "", "Again after: must be at least 1s"),
    ]:
        page.locator(f"form.card [name={name}]").fill(wrong)
        page.get_by_role("button", name="Save alert").click()
        expect(page.locator("form.card [data-problem]")).to_contain_text(message)
        page.locator(f"form.card [name={name}]").fill(right)
    assert {each["origin"] for each in shop.get(f"{API}/alerts/rules")["rules"]} == {"builtin"}


def test_a_silence_that_is_already_over_is_refused(page, shop):
    page.goto(f"{shop.url}/jobs/test/alerts")
    page.get_by_label("From (now if empty)").fill("2020-01-01T00:00")
    page.get_by_role("button", name="Add silence").click()
    expect(page.locator("#silences [data-problem]")).to_contain_text("From: this silence would already be over")
