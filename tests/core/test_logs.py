import logging

import pytest

from shardmill.core.logs import log_like_messages


@pytest.fixture
def log_at(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)
    log_like_messages(outages=(ConnectionError,))

    def log(second, error):
        fields = {"msg": "cannot connect: %s, try %d", "args": (error, second), "levelno": logging.ERROR}
        logging.root.handle(logging.makeLogRecord({**fields, "levelname": "ERROR", "created": second}))
        return capsys.readouterr().err

    yield log
    logging.captureWarnings(False)


def test_an_outage_is_logged_once_and_again_when_its_cause_changes_or_it_comes_back(log_at):
    refused, timeout = ConnectionError("refused"), ConnectionError("timeout")
    assert log_at(0, refused) == "shardmill: error: cannot connect: refused, try 0\n"
    assert [log_at(second, refused) for second in range(30, 300, 30)] == [""] * 9
    assert "timeout" in log_at(300, timeout)
    assert "timeout" in log_at(400, timeout)


def test_an_unexpected_error_is_logged_each_time(log_at):
    assert all(log_at(second, ValueError("odd")) for second in range(3))
