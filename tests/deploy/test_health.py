from tests.support import wait_for


def test_liveness_fails_only_if_a_restart_could_help(job, server):
    job.use(server).configure().write("in/a.log", "one\n")
    producer = job.start("produce", "job.yaml", "--follow")
    wait_for(lambda: job.command("health", "job.yaml", status=None).returncode == 0)
    assert producer.stop() == 0
    for arguments in (["health"], ["health", "job.yaml"]):
        job.command(*arguments, "--liveness", status=1)
        server.client.config_set("maxmemory", 1)
        assert "maxmemory" in job.command(*arguments, "--liveness").stderr
        server.client.config_set("maxmemory", 0)
    job.write("job.yaml", "source: [")
    job.command("health", "job.yaml", "--liveness")
    job.command("health", "job.yaml", status=2)
