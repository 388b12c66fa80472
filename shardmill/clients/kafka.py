"""A topic of a Kafka cluster. Each client runs threads, so none may be open when a process forks its workers."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from re import fullmatch, search
from typing import Any, Literal

import msgspec

from shardmill.clients.failures import Kind, needs_extra, outage, without_secrets
from shardmill.core.settings import BadSetting, Inline
from shardmill.core.variables import expand, resolve_path
from shardmill.errors import MissingDependency, Unavailable

_REFUSED = ("_AUTHENTICATION", "SASL_AUTHENTICATION_FAILED", "UNSUPPORTED_SASL_MECHANISM")
_MISSING = ("UNKNOWN_TOPIC_OR_PART", "UNKNOWN_TOPIC_ID", "_UNKNOWN_TOPIC")
_SILENT = (
    "_DESTROY_BROKER",
    "_UNKNOWN_BROKER",
    "_TRANSPORT",
    "_TIMED_OUT",
    "_TIMED_OUT_QUEUE",
    "_MSG_TIMED_OUT",
    "_ALL_BROKERS_DOWN",
    "_RESOLVE",
    "_SSL",
    "_UNKNOWN_PARTITION",
)
_LISTED_PARTITIONS = 10


class KafkaSettings(Inline, frozen=True, kw_only=True):
    brokers: list[str]
    """Some of the cluster's brokers, each as `host:port`."""
    topic: str
    """The topic. A source reads all its partitions; a target's is made only if the brokers do that by themselves."""
    tls: bool | None = None
    """By default it is on if there is a login or a certificate."""
    ca_file: str = ""
    """The certificates that the brokers' must be signed by, in place of the system's."""
    cert_file: str = ""
    """The client's certificate, as PEM."""
    key_file: str = ""
    """The key of `cert_file`, as PEM."""
    username: str = ""
    """For SASL."""
    password: str = ""
    """Goes with `username`."""
    mechanism: Literal["plain", "scram-sha-256", "scram-sha-512"] = "plain"
    """The SASL mechanism."""
    options: dict[str, str | int | float | bool] = msgspec.field(default_factory=dict)
    """Further librdkafka properties, such as `compression.type`."""

    def __post_init__(self) -> None:
        if not any(self.brokers):
            raise BadSetting("give at least one broker, as host:port", "brokers")
        if "${" not in self.topic and not fullmatch(r"[a-zA-Z0-9._-]{1,249}", self.topic):
            raise BadSetting("give one topic; its name has only letters, digits, '.', '_' and '-'", "topic")
        for pair in (("username", "password"), ("cert_file", "key_file")):
            if len(missing := [key for key in pair if not getattr(self, key)]) == 1:
                raise BadSetting(f"the key '{missing[0]}' is missing; '{pair[0]}' and '{pair[1]}' go together")

    def refuse_options(self, fixed: Iterable[str]) -> None:
        for name in self.options.keys() & fixed:
            raise BadSetting("the delivery guarantee depends on this option, so it cannot be set", "options", name)


class Topic:
    def __init__(self, settings: KafkaSettings, job_folder: Path) -> None:
        with needs_extra("kafka"):
            import confluent_kafka.admin
        self.driver: Any = confluent_kafka
        self.name = expand(settings.topic)
        self._brokers = ",".join(map(expand, settings.brokers))
        if not self._brokers.strip():
            raise MissingDependency("the variable in 'brokers' is empty")
        files = {"ca": settings.ca_file, "certificate": settings.cert_file, "key": settings.key_file}
        tls = settings.tls if settings.tls is not None else bool(settings.username or any(files.values()))
        self.config: dict[str, object] = {
            "bootstrap.servers": self._brokers,
            "security.protocol": ("sasl_" if settings.username else "") + ("ssl" if tls else "plaintext"),
            **{f"ssl.{name}.location": str(resolve_path(path, job_folder)) for name, path in files.items() if path},
        }
        if settings.username:
            self.config["sasl.mechanism"] = settings.mechanism.upper()
            self.config["sasl.username"] = expand(settings.username)
            self.config["sasl.password"] = expand(settings.password)
        self.config |= {
            name: expand(each) if isinstance(each, str) else each for name, each in settings.options.items()
        }
        self._secrets = [str(each) for name, each in self.config.items() if search("password|secret|pem|jaas", name)]
        self._complaints: deque[Any] = deque(maxlen=20)

    def connect(self, kind: Any, defaults: Mapping[str, object]) -> Any:
        quiet = {"client.id": "shardmill", "log_level": 0, "enable.metrics.push": False}
        timely = {"socket.timeout.ms": 30_000, "reconnect.backoff.max.ms": 1000}
        try:
            return kind({**quiet, **timely, **defaults, **self.config, "error_cb": self._complaints.append})
        except self.driver.KafkaException as error:
            cause = without_secrets(error.args[0].str(), self._secrets)
            raise MissingDependency(f"the Kafka client refuses its settings: {cause}") from None

    def check(self, timeout: float | None) -> None:
        """Without a timeout, only the settings are checked."""
        with self.connect(self.driver.admin.AdminClient, {"allow.auto.create.topics": False}) as client:
            if timeout:
                self.look_up(client, timeout)

    def is_compacted(self, timeout: float) -> bool:
        admin = self.driver.admin
        with self.connect(admin.AdminClient, {}) as client, self.reaching(client):
            topic = admin.ConfigResource(admin.ResourceType.TOPIC, self.name)
            try:
                settings = client.describe_configs([topic], request_timeout=timeout)[topic].result()
            except self.driver.KafkaException as error:
                if error.args[0].name() == "_UNSUPPORTED_FEATURE":  # The broker has no settings for topics.
                    return False
                raise
        return "compact" in settings["cleanup.policy"].value

    def look_up(self, client: Any, timeout: float) -> Any:
        """The cluster's metadata, with this topic's."""
        with self.reaching(client):
            cluster = client.list_topics(self.name, timeout)
            if error := cluster.topics[self.name].error:
                raise self.driver.KafkaException(error)
        return cluster

    @contextmanager
    def reaching(self, client: Any) -> Iterator[None]:
        try:
            yield
        except self.driver.KafkaException as error:
            client.poll(0)
            raise self.failure(error.args[0]) from None
        self._complaints.clear()

    def cause_of(self, error: Any) -> Any:
        """A refused login or certificate shows as a timeout. The client reports its reason separately."""
        if error.name() in _SILENT:
            reasons = [each for each in self._complaints.copy() if each.name() != "_ALL_BROKERS_DOWN"]
            error = next((each for each in reasons if each.name() in _REFUSED), reasons[-1] if reasons else error)
        self._complaints.clear()
        return error

    def failure(self, error: Any, partitions: Collection[int] = ()) -> Unavailable:
        """Give `partitions` if the rest of the topic works."""
        error = self.cause_of(error)
        kind: Kind = "Unreachable" if error.name() in _SILENT else "Unavailable"
        if error.name() in _REFUSED or error.name().endswith("AUTHORIZATION_FAILED"):
            kind = "Unauthorized"
        elif error.name() in _MISSING:
            kind = "Missing store"
        return outage(kind, f"{_listed(partitions)}topic '{self.name}' at {self._brokers}", error.str(), self._secrets)


def _listed(partitions: Collection[int]) -> str:
    if not partitions:
        return ""
    numbers = ", ".join(map(str, sorted(partitions)[:_LISTED_PARTITIONS]))
    others = len(partitions) - _LISTED_PARTITIONS
    return f"partition{'s' * (len(partitions) > 1)} {numbers}{f' and {others} more' if others > 0 else ''} of "
