"""Sources, one module or folder each, behind the protocol in `shardmill.sources.protocol`."""

from shardmill.job.components import Components
from shardmill.sources.protocol import Source

SOURCES: Components[Source] = Components(
    "shardmill.sources",
    {
        "files": "shardmill.sources.files.source:Files",
        "stdin": "shardmill.sources.stdin:Stdin",
        "logstore": "shardmill.sources.logstore:Logstore",
        "rollup": "shardmill.sources.rollup.source:Rollup",
        "s3": "shardmill.sources.s3.source:S3",
        "kafka": "shardmill.sources.kafka.source:Kafka",
        "redis_stream": "shardmill.sources.redis_stream:RedisStream",
        "sls": "shardmill.sources.sls.source:Sls",
        "postgres_changes": "shardmill.sources.postgres_changes.source:PostgresChanges",
        "syslog": "shardmill.sources.syslog:Syslog",
        "http": "shardmill.sources.http:Http",
        "otlp": "shardmill.sources.otlp:Otlp",
        "forward": "shardmill.sources.forward:Forward",
    },
)
