import pytest

from producer.checked_job import check_job
from shardmill.errors import InvalidInput

JOB = """\
name: test
source:
  type: files
  path: in/*
rules: rules.dsl
targets:
  default:
    type: files
    path: out
"""
ALIASES = "parameters:\n  a0: &a0 [x]\n" + "".join(f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("rules:", "rulse:", "job.yaml:5: rulse: unknown key 'rulse'; did you mean 'rules'?"),
        ("  path: in/*", "  pth: in/*", "job.yaml:4: source.pth: unknown key 'pth'; did you mean 'path'?"),
        ("    type: files", "    type: file", "job.yaml:8: targets.default.type: unknown type 'file'; did you mean"),
        ("    path: out\n", "", "job.yaml:7: targets.default: the key 'path' is missing"),
        (
            "in/*",
            "in/*\n  format: jsnl",
            "job.yaml:5: source.format: 'jsnl' is not one of container, csv, json, jsonl,",
        ),
        ("in/*", "in/*\n  multiline: {start: '('}", "job.yaml:5: source.multiline.start: invalid regular expression"),
        ("in/*", "in/*\n  encoding: utf-9", "job.yaml:5: source.encoding: unknown encoding"),
        ("in/*", "in/*\n  time: {field: t, zone: Mars}", "job.yaml:5: source.time.zone: unknown time zone"),
        ("in/*", "in/*\n  time: {field: t, format: yyyy-MM}", "job.yaml:5: source.time.format: invalid time format"),
        ("in/*", "in/*\n  origin: maybe", "job.yaml:5: source.origin: expected true or false, got text"),
        ("in/*", "*.log", "job.yaml:4: invalid YAML"),
        ("  path: in", "\tpath: in", "job.yaml:4: invalid YAML"),
        ("name: test", "name: test\nname: other", "job.yaml:2: invalid YAML: the key 'name' appears twice"),
        ("name: test", "name: ../up", "job.yaml:1: name: use up to 100 letters"),
        ("name: test", "batch: {max_bytes: 1GB}", "job.yaml:1: batch.max_bytes: must be between"),
        ("rules.dsl", "other.dsl", "job.yaml:5: rules: there is no file"),
        (JOB, "- a list", "job.yaml:1: expected settings"),
        (JOB, "[" * 5000, "job.yaml:1: invalid YAML: nested more deeply than the limit of 100"),
        ("path: out", "path: \u201cout\u201d", "job.yaml:9: invalid YAML: use straight quotes"),
        ("path: out", "path: out\u00a0", "job.yaml:9: invalid YAML: there is a no-break"),
        ("  path: in", "\u00a0\u00a0path: in", "job.yaml:4: invalid YAML: there is a no-break"),
        ("name: test", "name:\u00a0test", "job.yaml:1: invalid YAML: there is a no-break"),
        (
            "type: files\n  path: in",
            "type:files\n  path: in",
            "job.yaml:3: invalid YAML: mapping values are not allowed here; put a space",
        ),
        ("in/*", "'in/*", "job.yaml:4: invalid YAML: a quote is never closed"),
        ("name: test", "```yaml", "leave out the ``` lines"),
        ("rules:", "---\nrules:", "job.yaml:5: invalid YAML: a second document"),
        ("rules:", "r\0ules:", "job.yaml:5: invalid YAML: there is a control character"),
        ("    type: files", "    Type: files", "job.yaml:8: targets.default.Type: unknown key 'Type'; did you mean"),
        ("in/*", r"in\*.log", "job.yaml:4: source.path: this is a Windows path"),
        ("path: out", "path: C:/out", "job.yaml:9: targets.default.path: this is a Windows path"),
        ("path: out", r'path: "out\new"', "job.yaml:9: targets.default.path: this is a Windows path"),
        ("name: test", "event_budget: 6M", "job.yaml:1: event_budget: '6M' could be minutes or months"),
        ("name: test", "event_budget: 1,5s", "job.yaml:1: event_budget: '1,5s' is not a duration"),
        ("name: test", "event_budget: 1:30", "job.yaml:1: event_budget: '1:30' is not a duration"),
        ("name: test", "parameters:\n  land: NO", "job.yaml:2: parameters.land: write true or false, or 'NO' in"),
        (
            "name: test",
            "parameters: {a: &a [*a]}",
            "job.yaml:1: invalid YAML: nested too deeply: an alias is used inside",
        ),
        ("name: test", ALIASES, "the limit is 200,000 values"),
    ],
    ids=lambda value: value[:20],
)
def test_an_invalid_job_names_its_line_and_cause(job, right, wrong, message):
    job.write("rules.dsl", "")
    with pytest.raises(InvalidInput) as raised:
        check_job(job.write("job.yaml", JOB.replace(right, wrong)))
    assert message in str(raised.value)


def test_a_job_file_may_have_a_bom_and_windows_line_endings(job):
    job.write("rules.dsl", "\ufeffe_keep()\r\n")
    assert check_job(job.write("job.yaml", "\ufeff" + JOB.replace("\n", "\r\n"))).job.name == "test"


@pytest.mark.parametrize(
    ("rules", "path", "message"),
    [
        ('e_keep()\ne_regx("a", "b")', "in/*", "did you mean 'e_regex'?"),
        ('e_keep()\ne_output("defualt")', "in/*", "rules.dsl:2:1"),
        ("", "nowhere/*.log", "job.yaml:4: source.path: no file matches 'nowhere/*.log'"),
        ("", "${NOT_SET}/a.log", "the environment variable NOT_SET is not set"),
    ],
)
def test_nothing_starts_for_an_invalid_job(job, rules, path, message):
    job.write("in/a.log", "one\n")
    assert message in job.configure(rules, source={"path": path}).command("run", "job.yaml", status=2).stderr
    assert sorted(each.name for each in job.folder.iterdir()) == ["in", "job.yaml", "rules.dsl"]
