import pytest

import shardmill
from shardmill.errors import ShardmillError
from tests.support import wait_for

RULES = 'e_regex("message", grok("%{MAIL}", extend=res_file("patterns")))\ne_drop_fields("message")'
FILES = {
    "patterns/a": b"QUEUE_ID replaced by the next file\nVERB sent",
    "patterns/b": (
        b"\xef\xbb\xbfQUEUE_ID\t\\h{6}\r\n\r\n  # MAIL a comment\r\nNAME_ALONE\r\n"
        b"MAIL (?<[mail][id]>%{QUEUE_ID}): %{VERB} %{INT:[mail][size]:int} to %{IP:client.ip}\r\n"
    ),
    "patterns/.b.swp": b"\xff\0",
    "patterns/old/c": b"MAIL x",
}
LINE = "4F2A9C: sent 512 to 192.0.2.7"
EVENT = {"mail.id": "4F2A9C", "mail.size": "512", "client.ip": "192.0.2.7"}


@pytest.fixture
def mail_job(job):
    job.configure(RULES, source={"type": "files", "path": "mail.log"})
    for name, content in (FILES | {"mail.log": f"{LINE}\n"}).items():
        job.write(name, content)
    return job


def test_a_folder_of_pattern_files_is_read_as_logstash_reads_it(mail_job):
    assert shardmill.compile_rules(RULES, folder=mail_job.folder).run([LINE]).targets == {"default": [EVENT]}


def test_workers_get_the_patterns_and_a_file_that_is_added_later(mail_job):
    running = mail_job.follow()
    mail_job.wait_for_events(1)
    assert mail_job.events() == [EVENT]
    mail_job.write("patterns/c", "VERB (?<verb>sent)")

    def has_new_field():
        mail_job.append("mail.log", f"{LINE}\n")
        return EVENT | {"verb": "sent"} in mail_job.events()

    wait_for(has_new_field)
    running.stop()


def test_an_empty_folder_is_refused(tmp_path):
    (tmp_path / "patterns").mkdir()
    with pytest.raises(ShardmillError, match="the folder has no files"):
        shardmill.compile_rules(RULES, folder=tmp_path)
