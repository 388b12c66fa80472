"""A bucket of an S3-compatible store, with one client a process."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit
from xml.etree import ElementTree

from shardmill.clients.failures import Kind, needs_extra, outage
from shardmill.core.settings import BadSetting, Inline
from shardmill.core.variables import expand
from shardmill.errors import MissingDependency

WRITER = "shardmill-writer"
"""The metadata by which a job knows the objects that it has written itself."""

_REGION = re.compile(r"[.-]([a-z]{2}(?:-[a-z]+)+-\d)\.amazonaws\.com|oss-([a-z0-9-]+?)(?:-internal)?\.aliyuncs\.com")
_NO_PROFILES = {
    "profile": (None, None, None, None),
    "config_file": (None, None, os.devnull, None),
    "credentials_file": (None, None, os.devnull, None),
    "region": (None, None, None, None),
}
_BAD_LOGIN = ("ExpiredToken", "InvalidToken", "TokenRefreshRequired", "AuthorizationHeaderMalformed")


class S3Settings(Inline, frozen=True, kw_only=True):
    bucket: str
    """The bucket's name. It must exist."""
    endpoint: str = ""
    """The address of a store other than Amazon's, such as `https://oss-cn-hangzhou.aliyuncs.com`."""
    region: str = ""
    """By default, the one in `endpoint` or in the AWS configuration, else `us-east-1`."""
    access_key_id: str = ""
    """Without the two keys, the login comes from where AWS tools find it: variables, a profile or a role."""
    secret_access_key: str = ""
    """Goes with `access_key_id`."""
    session_token: str = ""
    """For temporary keys."""

    def __post_init__(self) -> None:
        if "${" not in self.bucket and not re.fullmatch(r"[\w.-]+|arn:.+", self.bucket):
            raise BadSetting("write the bucket's name alone; the rest of the address goes in 'prefix'", "bucket")
        if bool(self.access_key_id) != bool(self.secret_access_key):
            missing = "secret_access_key" if self.access_key_id else "access_key_id"
            raise BadSetting(f"the key '{missing}' is missing; give both keys or neither")


class Answered(Exception):
    """The store gave one of the errors that the caller expected. The message is its code."""


class Bucket:
    def __init__(self, settings: S3Settings, timeout: float) -> None:
        self.name = expand(settings.bucket)
        written = (settings.access_key_id, settings.secret_access_key, settings.session_token)
        self._login = tuple(expand(each).strip() for each in written)
        if settings.access_key_id and not all(self._login[:2]):  # Or the driver would look for another login.
            raise MissingDependency("the variable in 'access_key_id' or 'secret_access_key' is empty")
        if not (endpoint := expand(settings.endpoint).strip()) and settings.endpoint:
            raise MissingDependency("the variable in 'endpoint' is empty")
        with self.reaching():
            self.client = _client(os.getpid(), endpoint, expand(settings.region), self._login, timeout)

    @contextmanager
    def reaching(self, key: str = "", expected: tuple[str, ...] = ()) -> Iterator[None]:
        """Turns the driver's errors into `Unavailable`, or into `Answered` for the `expected` codes."""
        with needs_extra("s3"):
            from botocore import exceptions
            from urllib3.exceptions import HTTPError
        kind: Kind
        try:
            yield
            return
        except exceptions.ClientError as error:
            details, status = error.response.get("Error", {}), error.response["ResponseMetadata"]["HTTPStatusCode"]
            if (code := details.get("Code") or str(status)) in expected:
                raise Answered(code) from None
            is_refusal = status in (401, 403) or code in _BAD_LOGIN
            kind = "Unauthorized" if is_refusal else "Missing store" if status == 404 else "Unavailable"
            cause = f"{details.get('Message') or 'no reason given'} ({code})"
        except (exceptions.NoCredentialsError, exceptions.CredentialRetrievalError) as error:
            kind, cause = "Unauthorized", str(error)
        except (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError) as error:
            kind, cause = "Unreachable", str(error)
        except HTTPError as error:
            kind, cause = "Unreachable", str(error)
        except exceptions.BotoCoreError as error:
            kind, cause = "Unavailable", str(error)
        raise outage(kind, f"s3://{self.name}/{key}", cause, self._login)


@lru_cache(16)
def _client(pid: int, endpoint: str, region: str, login: tuple[str, ...], timeout: float) -> Any:
    """The process id keeps a forked worker off its parent's connections."""
    try:
        return connect(endpoint, region, login, (3, timeout), uses_environment=True)
    except ValueError:
        raise MissingDependency(
            "'endpoint' or 'region' is not valid; write https://host:port, without a login"
        ) from None


def connect(
    endpoint: str, region: str, login: tuple[str, ...], timeouts: tuple[float, float], *, uses_environment: bool
) -> Any:
    """A client, with timeouts to connect and to read.

    Unless it `uses_environment`, it needs an endpoint, and has no login other than the given one, if any.
    """
    with needs_extra("s3"):
        import boto3
        import botocore.session
        from botocore.config import Config
    url = urlsplit(endpoint if "://" in endpoint else f"https://{endpoint}")
    host = url.hostname or ""
    if (endpoint or not uses_environment) and (not host or "@" in endpoint or url.port == 0):
        raise ValueError("endpoint must be a host or URL, without a login")
    in_host = _REGION.search(host)
    config = Config(
        signature_version="s3v4" if uses_environment or all(login[:2]) else botocore.UNSIGNED,
        defaults_mode="legacy",  # The mode `auto` would ask for instance metadata.
        connect_timeout=timeouts[0],
        read_timeout=timeouts[1],
        retries={"mode": "standard", "total_max_attempts": 2},
        # Many compatible stores refuse the trailing checksums that are the driver's default.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required" if uses_environment else None,
        # Alibaba's store refuses the bucket in the path, which is what self-hosted ones expect.
        s3={
            "addressing_style": "virtual" if host.endswith(".aliyuncs.com") else "auto",
            "payload_signing_enabled": False,  # Each upload has a signed MD5, which Object Lock asks for.
        },
    )
    core = botocore.session.Session(None if uses_environment else _NO_PROFILES)
    session = boto3.Session(*(each or None for each in login), botocore_session=core)
    region = region or (in_host and (in_host[1] or in_host[2])) or session.region_name or "us-east-1"
    client = session.client("s3", region, endpoint_url=url.geturl() if endpoint else None, config=config)
    # With a wildcard for the service, this runs before the driver's own handlers, one of which parses the whole body.
    client.meta.events.register("before-parse.*.ListObjectsV2", _parse_listed_objects)
    return client


def _parse_listed_objects(response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: Any) -> None:
    """Take the objects out of a listing before the driver parses it, which costs five times as much for each."""
    try:
        root = ElementTree.fromstring(response_dict["body"])
    except ElementTree.ParseError:  # The driver reports it.
        return
    namespace = root.tag[: root.tag.find("}") + 1]
    contents, key, etag, size, stored = (
        namespace + name for name in ("Contents", "Key", "ETag", "Size", "LastModified")
    )
    if listed := root.findall(contents):
        customized_response_dict["Contents"] = [
            {
                "Key": each.findtext(key),
                "ETag": each.findtext(etag),
                "Size": int(each.findtext(size, 0)),
                "LastModified": datetime.fromisoformat(each.findtext(stored, "")),
            }
            for each in listed
        ]
        root[:] = [each for each in root if each.tag != contents]
        response_dict["body"] = ElementTree.tostring(root)
