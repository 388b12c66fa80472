import re

from playwright.sync_api import expect

from tests.dashboard.support import API, MENDED_RULES, RULES, Dashboard

LONG = "x" * 5000


def test_a_long_csv_record_reaches_the_editor_whole_from_its_exception_and_its_dead_letter(page, job):
    script = 'e_set("n", ct_int(v("took")))'
    job.configure(script, source={"type": "files", "path": "in/*.csv", "format": "csv"})
    job.write("in/a.csv", f"note;took\nshort;1\n{LONG};long\n")
    job.run("--workers", "1")
    dashboard = Dashboard(job)
    references = re.findall(r"letter=([\w-]+)", dashboard.http.get("/jobs/test/failures").text)
    assert len(set(references)) == 2
    for reference in references:
        [record] = dashboard.post(f"{API}/preview", {"script": script, "letter": reference})["records"]
        assert (record["event"], record["error"]["line"]) == ({"note": LONG, "took": "long"}, 1)
    for reference, cause in (("1-a", "replayed or purged"), ("x", "not a reference")):
        assert cause in dashboard.post(f"{API}/preview", {"script": script, "letter": reference}, 400)["error"]

    page.goto(f"{dashboard.url}/jobs/test/failures")
    page.locator("#letters").get_by_role("link", name="Try in the editor").click()
    expect(page.locator("#preview header")).to_contain_text("1 failed")
    page.get_by_label("Script").fill('e_regex("tok", r"(?P<n>.+)")')
    page.keyboard.press("Control+Enter")
    expect(page.locator("#preview")).to_contain_text("no field 'tok'; did you mean 'took'?")


def test_a_miss_leads_to_the_whole_records_on_which_its_line_missed(page, job):
    script = 'e_regex("note", r"took (?P<ms>\\d+)$")'
    job.configure(script, source={"type": "files", "path": "in/*.csv", "format": "csv"})
    job.write("in/a.csv", "host;note\n" + "a;took 5\n" * 20_000 + f"b;{LONG} took long\n")
    job.run("--workers", "1")
    dashboard = Dashboard(job)
    [record] = dashboard.post(f"{API}/preview", {"script": "KEEP", "miss": 1})["records"]
    assert record["event"] == {"host": "b", "note": f"{LONG} took long"}
    assert "none of the 20,001 records" in dashboard.post(f"{API}/preview", {"script": "", "miss": 2}, 400)["error"]

    page.goto(f"{dashboard.url}/jobs/test/failures")
    page.locator("#exceptions summary").click()
    page.get_by_role("link", name="Try in the editor").click()
    expect(page.locator("#preview header")).to_contain_text(
        "1 record: 1 delivered, 0 dropped, 0 failed, 1 with a warning"
    )


def test_a_draft_is_set_aside_when_the_script_changes_on_disk(page, job):
    dashboard = Dashboard(job.configure(RULES))
    page.goto(f"{dashboard.url}/jobs/test/rules")
    script = page.get_by_label("Script")
    script.fill("KEEP")
    page.reload()
    expect(script).to_have_value("KEEP")
    job.write("rules.dsl", MENDED_RULES)
    page.reload()
    expect(script).to_have_value(MENDED_RULES)
    page.get_by_role("button", name="Show my earlier draft").press("Enter")
    expect(script).to_have_value("KEEP")
    expect(page.locator("#old-draft")).to_be_hidden()
