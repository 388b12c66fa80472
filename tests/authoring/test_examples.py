import json
import shutil

import pytest

from producer.job import load_job
from tests.support import ROOT, figures

FIGURES = {
    "csv-enrichment": (30, 30, 0, 0),
    "java": (300, 268, 30, 2),
    "json-masking": (30, 23, 7, 0),
    "kubernetes": (13, 9, 4, 0),
    "nginx": (40, 42, 5, 0),
    "syslog": (40, 32, 8, 0),
}


# An example that listens on a port never ends, and has its test among the listeners'.
FINITE = sorted(path.parent.name for path in ROOT.glob("examples/*/job.yaml") if not load_job(path).source.listens)


@pytest.mark.parametrize("name", FINITE)
def test_an_example_passes_its_cases_and_check_and_runs_as_its_preview_shows(job, shell, name):
    leftovers = shutil.ignore_patterns("out", "stores", ".shardmill")
    shutil.copytree(ROOT / "examples" / name, job.folder, ignore=leftovers, dirs_exist_ok=True)
    assert "FAIL" not in shell("test", job.folder).out
    assert all(line.startswith("ok") for line in shell("check", job.folder).out.splitlines())
    previewed = shell.json("preview", job.folder, "--limit", 0)

    summary = job.run("--workers", "1")
    assert figures(summary) == FIGURES[name]
    assert all(summary["targets"].values())
    folders = load_job(job.folder).settings.targets
    assert {target: job.events(each["path"]) for target, each in folders.items()} == previewed["targets"]
    assert len(previewed["failed"]) == summary["failed"]


def test_the_masking_example_lets_no_personal_data_through(shell):
    delivered = json.dumps(shell.json("preview", ROOT / "examples/json-masking", "--limit", 0))
    sample = (ROOT / "examples/json-masking/app.jsonl").read_text()
    for secret in ("ida@", "omar@", "open-sesame", "4111 1111", "abc.def"):
        assert secret in sample and secret not in delivered
