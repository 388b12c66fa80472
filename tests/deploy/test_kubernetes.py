import json
import shutil
import socket
import urllib.request
from contextlib import ExitStack, closing

import kubernetes_validate
import pytest
import yaml

from tests.deploy.support import Host
from tests.sources.listening.listeners import post
from tests.support import ROOT, wait_for

FOLDER = ROOT / "deploy/kubernetes"
FILES = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())["resources"]
OBJECTS = [each for name in FILES for each in yaml.safe_load_all((FOLDER / name).read_text())]
CONFIG_MAPS = {each["metadata"]["name"]: each["data"] for each in OBJECTS if each["kind"] == "ConfigMap"}
PODS = {
    each["metadata"]["name"].removeprefix("shardmill-"): each["spec"]["template"]["spec"]
    for each in OBJECTS
    if "template" in each.get("spec", {})
}


class Pod(Host):
    def __init__(self, spec, secret):
        self._container = container = spec["containers"][0]
        mounts = {mount["name"]: mount for mount in container["volumeMounts"]}
        ports = [port["containerPort"] for port in container.get("ports", [])]
        super().__init__([mount["mountPath"] for mount in mounts.values()], ports)
        self.env |= {name: self.here(value) for name, value in CONFIG_MAPS["shardmill"].items()} | secret
        for mount in mounts.values():
            if not mount.get("readOnly"):
                self.make_writable(mount["mountPath"])
        for volume in spec["volumes"]:
            if "configMap" in volume:
                self.write_read_only(mounts[volume["name"]]["mountPath"], CONFIG_MAPS[volume["configMap"]["name"]])

    def start_container(self):
        self.process = self.start(["shardmill", *self._container["args"]])

    def passes(self, kind):
        probe = self._container[f"{kind}Probe"]
        if "exec" in probe:
            return self.run(probe["exec"]["command"]).returncode == 0
        try:
            if "httpGet" in probe:
                self.get(probe["httpGet"]["port"], probe["httpGet"]["path"])
            else:
                socket.create_connection(("127.0.0.1", int(self.here(probe["tcpSocket"]["port"])))).close()
        except OSError:
            return False
        return True

    def get(self, port, path, **headers):
        request = urllib.request.Request(f"http://127.0.0.1:{self.here(port)}{path}", headers=headers)
        with urllib.request.urlopen(request) as page:
            return page.read().decode()


@pytest.mark.parametrize("version", ["1.30", "1.37"])
def test_every_object_fits_the_schemas_of_the_api(version):
    assert {path.name for path in FOLDER.iterdir()} == {*FILES, "kustomization.yaml"}
    for each in OBJECTS:
        assert kubernetes_validate.validate(each, version, strict=True) == version


def test_no_pod_runs_as_root_or_may_write_its_image():
    assert set(PODS) == {"worker", "producer", "node-agent", "dashboard"}
    for pod in PODS.values():
        assert pod["securityContext"]["runAsNonRoot"] and "initContainers" not in pod
        assert all(container["securityContext"]["readOnlyRootFilesystem"] for container in pod["containers"])


def test_the_pods_deliver_and_no_probe_restarts_them_while_redis_is_down(make_redis):
    server, store = make_redis(), make_redis()
    secret = {"SHARDMILL_REDIS_URL": server.url, "SHARDMILL_LOGIN": "a:b", "LOGS_REDIS_URL": store.url}
    with ExitStack() as stack:
        pods = {
            name: stack.enter_context(closing(Pod(spec, secret | {"INGEST_TOKEN": "open-sesame"})))
            for name, spec in PODS.items()
        }
        shutil.copytree(ROOT / "examples/kubernetes/pods", pods["node-agent"].here("/var/log/pods"))
        assert not any(pod.passes("liveness") for pod in pods.values())
        for pod in pods.values():
            pod.start_container()
        for pod in pods.values():
            wait_for(lambda pod=pod: pod.passes("readiness"), what=lambda pod=pod: pod.process.messages)
        (autoscaler,) = (each for each in OBJECTS if each["kind"] == "HorizontalPodAutoscaler")
        gauge = autoscaler["spec"]["metrics"][0]["external"]["metric"]["name"]
        assert f"\n{gauge} " in pods["dashboard"].get(8080, "/metrics", Authorization="Basic YTpi")
        wait_for(lambda: store.client.xlen("node-logs"))

        server.kill()
        assert all(pod.passes("liveness") for pod in pods.values())
        assert [name for name, pod in pods.items() if pod.passes("readiness")] == ["producer"]
        port = int(pods["producer"].here(8088))
        assert post(port, b'{"n": 1}\n{"level": "debug"}', Authorization="Bearer open-sesame").status == 200
        server.start()
        assert wait_for(lambda: store.client.xrange("events"))[0][1] == {b"n": b"1"}

        assert [pod.process.stop() for pod in pods.values()] == [0] * 4
        written = "".join(pod.process.messages + pod.process.output for pod in pods.values())
        log = list(map(json.loads, written.splitlines()))
        assert log and not any("traceback" in entry for entry in log)
