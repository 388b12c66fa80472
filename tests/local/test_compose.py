"""The compose file's services, started as processes with its own commands, settings and health checks."""

import re
import shutil
import subprocess

import yaml

from tests.support import BIN, ROOT, Process, free_port, wait_for

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
VARIABLES = {"REDIS_PASSWORD": "redis-secret", "SHARDMILL_LOGIN": "admin:secret"}


def test_redis_is_not_published_and_pages_are_published_on_loopback_only():
    assert "ports" not in SERVICES["redis"]
    assert all(port.startswith("127.0.0.1:") for service in SERVICES.values() for port in service.get("ports", []))


def test_every_shardmill_container_gets_the_users_env_file():
    assert {service.get("env_file") for service in SERVICES.values() if "build" in service} == {".env"}


def test_the_services_become_healthy_and_deliver_the_demo_job(job, tmp_path):
    shutil.copytree(ROOT / "examples/java", job.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("out", ".*"))
    ports = {port: str(free_port()) for port in ("6379", "5555", "8080")}

    def here(word):
        word = re.sub(r"\$\{(\w+)[^}]*\}", lambda found: VARIABLES[found[1]], word)
        word = re.sub("|".join(ports), lambda found: ports[found[0]], word)
        return word.replace("@redis:", "@127.0.0.1:").replace("0.0.0.0", "127.0.0.1")

    def environment(service):
        settings = {name: here(value) for name, value in service["environment"].items()}
        return job.env | settings | {"PATH": f"{BIN}:{job.env['PATH']}"}

    def is_healthy(service):
        kind, *check = map(here, service["healthcheck"]["test"])
        if kind == "CMD-SHELL":
            check = ["sh", "-c", check[0].replace("redis-cli", f"redis-cli -p {ports['6379']}")]
        return subprocess.run(check, cwd=job.folder, env=environment(service), capture_output=True).returncode == 0

    address = ["--bind", "127.0.0.1", "--port", ports["6379"]]
    redis = Process([*map(here, SERVICES["redis"]["command"]), *address], tmp_path, job.env)
    try:
        wait_for(lambda: is_healthy(SERVICES["redis"]))
        assert not is_healthy(SERVICES["worker"])
        assert not is_healthy(SERVICES["producer"])
        for name in [*list(SERVICES)[1:], "worker"]:
            job.env = environment(SERVICES[name])
            job.start(*map(here, SERVICES[name]["command"]))
        for service in SERVICES.values():
            wait_for(lambda service=service: is_healthy(service))
        status = wait_for(lambda: (status := job.status())["ingest"] and not status["backlog_bytes"] and status)
        assert status["deliver"] == sum(len(job.events(folder)) for folder in (job.folder / "out").iterdir()) > 100
    finally:
        redis.kill_all()
