import subprocess
import urllib.request
from configparser import ConfigParser
from contextlib import closing, suppress
from pathlib import Path

from tests.deploy.support import Host
from tests.support import BIN, ROOT, numbered, read_parts, text, wait_for

UNITS = {
    path.name: path.read_text().replace("/opt/shardmill/bin", str(BIN))
    for path in (ROOT / "deploy/systemd").glob("*.service")
}
JOB = """
name: shop
source: {type: files, path: /var/log/shop/*.log}
batch: {max_wait: 250ms}
targets: {default: {type: files, path: /var/lib/shardmill/out}}
"""


def test_systemd_finds_no_fault_in_the_units(tmp_path):
    for name, unit in UNITS.items():
        (tmp_path / name).write_text(unit)
    command = ["systemd-analyze", "verify", "--recursive-errors=no", *(tmp_path / name for name in UNITS)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (len(UNITS), done.returncode, done.stdout + done.stderr) == (3, 0, "")


def test_the_units_commands_deliver_a_read_only_job_and_stop_cleanly(server):
    with closing(Host(["/etc/shardmill", "/var/lib/shardmill", "/var/log"], [8080])) as host:
        host.make_writable("/var/lib/shardmill")
        host.write_read_only("/etc/shardmill/shop", {"job.yaml": JOB})
        host.write_read_only("/var/log/shop", {"a.log": text(numbered(0, 100))})
        processes = []
        for unit in UNITS.values():
            (parser := ConfigParser(interpolation=None)).read_string(unit.replace("%i", "shop"))
            host.env |= dict(each.split("=") for each in host.here(parser["Service"]["Environment"]).split())
            host.env["SHARDMILL_REDIS_URL"] = server.url
            processes.append(host.start(parser["Service"]["ExecStart"].split()))

        def has_counted_all():
            with suppress(OSError), urllib.request.urlopen(host.here("http://127.0.0.1:8080/metrics")) as page:
                return b'shardmill_events_delivered_total{job_name="shop"} 100' in page.read()

        wait_for(has_counted_all, what=lambda: [process.messages for process in processes])
        assert [process.stop() for process in processes] == [0, 0, 0]
        assert [event["message"] for event in read_parts(host.here("/var/lib/shardmill/out"))] == numbered(0, 100)
        assert Path(host.here("/var/lib/shardmill/state/shop/state.json")).stat().st_uid != 0
