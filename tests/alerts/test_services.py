"""A rule's alert and recovery, as they arrive at local servers that speak each service's protocol."""

import base64
import email
import email.policy
import hmac
import json
import socketserver
import ssl
import subprocess
import threading
from urllib.parse import parse_qs, urlsplit

import pytest
from apprise.plugins.dingtalk import NotifyDingTalk
from apprise.plugins.slack import NotifySlack

from shardmill.alerts import Alerts, evaluate
from tests.monitoring.support import MINUTE
from tests.sinks.receiver import Receiver

FIRING = "[firing] test/mine: Events failed: 10 events/s, above 1 events/s"
TITLES = [FIRING, FIRING.replace("firing", "resolved")]


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A server's context, with a certificate that clients trust."""
    create = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -keyout key -out ca.pem"
    subject = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"{create} {subject}".split(), cwd=tmp_path, check=True, capture_output=True)
    for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.setenv(variable, str(tmp_path / "ca.pem"))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key")
    return context


def fire_and_recover(recorded, url):
    """Return the errors of the notifications that were not sent."""
    alerts = Alerts(recorded.monitor)
    alerts.save_rule({"name": "mine", "figure": "failed", "above": 1, "window": "1m", "notify": [url]})
    for failed in (600, 0):
        recorded.pass_time(MINUTE, 1000, step=MINUTE, failed=failed)
        evaluate(recorded.monitor)
    return [notice.error for notice in alerts.unsent() if notice.error]


class SmtpSession(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        while line := self.rfile.readline().decode().strip():
            verb = line.split()[0].upper()
            self.server.commands.append(line)
            replies = {"EHLO": "250-test\r\n250-STARTTLS\r\n250 AUTH PLAIN", "STARTTLS": "220 go on", "AUTH": "235 ok"}
            if verb == "DATA":
                self.wfile.write(b"354 go on\r\n")
                text = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.mails.append(email.message_from_bytes(text, policy=email.policy.default))
            self.wfile.write(f"{replies.get(verb, '250 ok')}\r\n".encode())
            if verb == "STARTTLS":
                self.request = self.server.tls.wrap_socket(self.request, server_side=True)
                self.setup()
        self.request.close()


def test_mail_is_sent_with_a_login_after_starttls(recorded, tls):
    with socketserver.TCPServer(("127.0.0.1", 0), SmtpSession) as server:
        server.tls, server.commands, server.mails = tls, [], []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"mailtos://ann:s3cret@127.0.0.1:{server.server_address[1]}?from=mill@example.com&to=ops@example.com"
        errors = fire_and_recover(recorded, url)
        server.shutdown()
    assert errors == []
    assert [(mail["subject"], mail["to"]) for mail in server.mails] == [(title, "ops@example.com") for title in TITLES]
    assert "What to do" in server.mails[0].get_body(("plain",)).get_content()
    login = "AUTH PLAIN " + base64.b64encode(b"\0ann\0s3cret").decode()
    assert server.commands.index("STARTTLS") < server.commands.index(login)


def test_slack_gets_the_alert_at_the_path_of_its_tokens(recorded, tls, monkeypatch):
    requests = []
    with Receiver(lambda request: requests.append(request) or (200, b"ok"), tls) as server:
        monkeypatch.setattr(NotifySlack, "webhook_url", f"{server.url}/services")
        assert fire_and_recover(recorded, "slack://T000/B000/secret") == []
    assert {request.path for request in requests} == {"/services/T000/B000/secret"}
    assert [json.loads(request.body)["attachments"][0]["title"] for request in requests] == TITLES


@pytest.mark.parametrize("code", [0, 310000])
def test_dingtalk_gets_a_signed_alert_and_its_refusal_is_a_failure(recorded, tls, monkeypatch, code):
    requests = []
    with Receiver(lambda request: requests.append(request) or (200, b'{"errcode": %d}' % code), tls) as server:
        monkeypatch.setattr(NotifyDingTalk, "notify_url", server.url + "/robot/send?access_token={token}")
        assert len(fire_and_recover(recorded, "dingtalk://SECabc@token1")) == bool(code)
    query = {name: value for name, (value,) in parse_qs(urlsplit(requests[0].path).query).items()}
    signature = hmac.digest(b"SECabc", f"{query['timestamp']}\nSECabc".encode(), "sha256")
    assert (query["access_token"], query["sign"]) == ("token1", base64.b64encode(signature).decode())
    assert "10 events/s" in requests[0].body.decode()


@pytest.mark.parametrize("is_trusted", [True, False])
def test_an_https_webhook_gets_the_alert_only_if_its_certificate_is_trusted(recorded, tls, monkeypatch, is_trusted):
    if not is_trusted:
        monkeypatch.delenv("REQUESTS_CA_BUNDLE")
        monkeypatch.delenv("SSL_CERT_FILE")
    titles = []
    with Receiver(lambda request: titles.append(json.loads(request.body)["title"]) or (200, b""), tls) as server:
        errors = fire_and_recover(recorded, server.url)
    assert (titles, errors) == (
        (TITLES, []) if is_trusted else ([], ["the service's certificate is not trusted, or TLS failed"])
    )
