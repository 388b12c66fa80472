"""What a view gets: the request, its body and the jobs of the dashboard."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import urlencode

import msgspec
from starlette.requests import Request

from shardmill.core.settings import BadSetting, Settings, convert
from shardmill.dashboard.jobs import JobHandle, Jobs
from shardmill.errors import InvalidInput

_Body = TypeVar("_Body", bound=Settings)


@dataclass(frozen=True)
class RequestContext:
    jobs: Jobs
    request: Request
    content: bytes = b""

    @property
    def params(self) -> Mapping[str, str]:
        return self.request.query_params

    @property
    def job_name(self) -> str | None:
        return self.request.path_params.get("job") or (self.jobs.only_job if self.request.url.path == "/" else None)

    @cached_property
    def job(self) -> JobHandle:
        return self.jobs.job(self.job_name or "")

    def link(self, **changes: object) -> str:
        """A link to this page with some query parameters changed. None removes a parameter, and a list repeats it."""
        params = {name: self.request.query_params.getlist(name) for name in self.params} | changes
        return "?" + urlencode({name: value for name, value in params.items() if value is not None}, doseq=True)

    def fields(self) -> dict[str, Any]:
        try:
            return msgspec.json.decode(self.content, type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise InvalidInput(f"the body must be a JSON object: {error}") from None

    def body(self, kind: type[_Body]) -> _Body:
        return convert(self.fields(), kind)


def error_message(error: Exception) -> str:
    """The error's message. A bad setting gets its key as a prefix, as it would in a job file."""
    keys = ".".join(map(str, error.keys)) if isinstance(error, BadSetting) else ""
    return f"{keys}: {error}" if keys and f"'{keys}'" not in str(error) else str(error)
