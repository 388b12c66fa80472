"""The targets that events are written to: one module or folder for each `type:`, behind `sinks.protocol`."""

from collections.abc import Mapping

from shardmill.job.components import Components
from sinks.protocol import Target

TARGETS: Components[Target] = Components(
    "shardmill.targets",
    {
        "files": "sinks.files:Files",
        "logstore": "sinks.logstore:Logstore",
        "s3": "sinks.s3:S3",
        "kafka": "sinks.kafka.target:Kafka",
        "redis_stream": "sinks.redis_stream:RedisStream",
        "postgres": "sinks.postgres.target:Postgres",
        "elasticsearch": "sinks.elasticsearch.target:Elasticsearch",
        "clickhouse": "sinks.clickhouse.target:ClickHouse",
        "http": "sinks.http:Http",
        "loki": "sinks.loki:Loki",
        "otlp": "sinks.otlp:Otlp",
        "prometheus": "sinks.prometheus:Prometheus",
        "sls": "sinks.sls:Sls",
        "stdout": "sinks.stdout:Stdout",
    },
)


def build_targets(sections: Mapping[str, object]) -> dict[str, Target]:
    return {name: TARGETS.build(section, "targets", name) for name, section in sections.items()}
