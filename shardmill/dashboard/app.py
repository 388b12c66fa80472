"""The dashboard's routes, and the mapping from exceptions to error responses."""

from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from importlib.metadata import distribution

import anyio
import msgspec
from redis import RedisError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from shardmill.core.messages import abridged
from shardmill.dashboard.access_control import HEALTH_PATH, AccessControl
from shardmill.dashboard.jobs import FolderUnavailable, Jobs, NeverRan
from shardmill.dashboard.rendering import PLOTLY_URL, render
from shardmill.dashboard.request_context import RequestContext, error_message
from shardmill.dashboard.views import alerts, explorer, failures, figures, queries, rules
from shardmill.errors import InvalidInput, ShardmillError
from shardmill.monitoring import UnknownJob
from shardmill.query.errors import OverLimit

View = Callable[[RequestContext], object]
"""A view returns a response, or a value to send as JSON."""

MAX_BODY_BYTES = 1 << 20
_JOB, _API = "/jobs/{job}", "/api/v1/jobs/{job}"
VIEWS: dict[str, View] = {
    "GET /": figures.home_page,
    "GET /jobs": figures.jobs_page,
    f"GET {_JOB}": figures.overview_page,
    f"GET {_JOB}/shards": figures.shards_page,
    f"GET {_JOB}/failures": failures.failures_page,
    f"GET {_JOB}/query": explorer.query_page,
    f"POST {_JOB}/query/values": explorer.top_values_part,
    f"GET {_JOB}/query.csv": queries.query_csv,
    f"GET {_JOB}/rules": rules.rules_page,
    f"POST {_JOB}/rules": rules.preview_part,
    f"GET {_JOB}/alerts": alerts.alerts_page,
    f"GET {_JOB}/alerts/new": alerts.new_rule_page,
    f"GET {_JOB}/alerts/rules/{{rule}}": alerts.edit_rule_page,
    "GET /metrics": figures.get_metrics,
    f"GET {HEALTH_PATH}": figures.get_health,
    "GET /api/v1/cluster": figures.get_cluster,
    "GET /api/v1/jobs": figures.get_jobs,
    f"GET {_API}": figures.get_job,
    f"GET {_API}/series": figures.get_series,
    f"GET {_API}/shards": figures.get_shards,
    f"GET {_API}/shard-lags": figures.get_shard_lags,
    f"POST {_API}/pause": figures.pause,
    f"POST {_API}/resume": figures.resume,
    f"GET {_API}/exceptions": failures.get_exceptions,
    f"GET {_API}/letters": failures.get_letters,
    f"GET {_API}/replay": failures.get_replay,
    f"POST {_API}/replay": failures.start_replay,
    f"POST {_API}/query": queries.run,
    f"GET {_API}/script": rules.get_script,
    f"POST {_API}/preview": rules.preview,
    f"GET {_API}/alerts": alerts.get_alerts,
    f"GET {_API}/alerts/history": alerts.get_history,
    f"GET {_API}/alerts/rules": alerts.get_rules,
    f"POST {_API}/alerts/rules": alerts.add_rule,
    f"PUT {_API}/alerts/rules/{{rule}}": alerts.replace_rule,
    f"DELETE {_API}/alerts/rules/{{rule}}": alerts.delete_rule,
    f"GET {_API}/alerts/silences": alerts.get_silences,
    f"POST {_API}/alerts/silences": alerts.add_silence,
    f"DELETE {_API}/alerts/silences/{{id}}": alerts.end_silence,
}
_EXPENSIVE_VIEWS = (
    explorer.query_page,
    explorer.top_values_part,
    queries.query_csv,
    queries.run,
    rules.preview_part,
    rules.preview,
)
"""Queries and previews take much memory and CPU time, so only a few run at once."""
_MAX_CONCURRENT_EXPENSIVE = 2
_ERROR_RESPONSES: dict[type[Exception], tuple[int, str]] = {
    UnknownJob: (404, "Not found"),
    InvalidInput: (400, "This cannot be shown"),
    FolderUnavailable: (409, "The job's folder is not available"),
    OverLimit: (422, "Over a limit"),
    RedisError: (503, "Redis is unreachable"),
    ShardmillError: (503, "Unavailable"),
    OSError: (503, "Unavailable"),
}
"""The status and heading for each kind of exception. The first entry that matches is used, so order matters."""


def make_app(jobs: Jobs, login: str | None) -> ASGIApp:
    expensive_slots = anyio.CapacityLimiter(_MAX_CONCURRENT_EXPENSIVE)

    def route(call: str, view: View) -> Route:
        limiter = expensive_slots if view in _EXPENSIVE_VIEWS else None

        async def endpoint(request: Request) -> Response:
            context = RequestContext(jobs, request, await request.body())
            return await anyio.to_thread.run_sync(_call_view, view, context, limiter=limiter)

        method, path = call.split()
        return Route(path, endpoint, methods=[method])

    def http_error(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        heading = HTTPStatus(error.status_code).phrase.capitalize()
        has_default_detail = error.detail.lower() == heading.lower()
        cause = f"there is no {request.method} {request.url.path}" if has_default_detail else error.detail
        return _error_response(RequestContext(jobs, request), error.status_code, heading, cause)

    routes = [
        *(route(call, view) for call, view in VIEWS.items()),
        Route(PLOTLY_URL, _serve_plotly),
        Mount("/static", StaticFiles(packages=[("shardmill.dashboard", "static")])),
    ]
    app = Starlette(
        routes=routes,
        middleware=[Middleware(GZipMiddleware, compresslevel=1)],
        exception_handlers={HTTPException: http_error},
        max_body_size=MAX_BODY_BYTES,
    )
    return AccessControl(app, login)


def _serve_plotly(_: Request) -> Response:
    """Serve the plotly.js that comes with the `plotly` package, so that pages load nothing from the internet."""
    path = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    return FileResponse(str(path), headers={"Cache-Control": "private, max-age=31536000, immutable"})


def _call_view(view: View, context: RequestContext) -> Response:
    try:
        answer = view(context)
    except tuple(_ERROR_RESPONSES) as error:
        if isinstance(error, NeverRan) and _wants_page(context):
            return render(context, "never_ran")
        if isinstance(error, RedisError) and context.jobs.private:
            with suppress(ShardmillError, OSError):
                context.jobs.private.restart_if_dead()
        status, heading = next(problem for kind, problem in _ERROR_RESPONSES.items() if isinstance(error, kind))
        return _error_response(context, status, heading, error_message(error))
    return answer if isinstance(answer, Response) else _json(answer)


def _wants_page(context: RequestContext) -> bool:
    path = context.request.url.path
    return context.request.method in ("GET", "HEAD") and not path.startswith(("/api/", "/metrics", HEALTH_PATH))


def _error_response(context: RequestContext, status: int, heading: str, cause: str) -> Response:
    cause = abridged(cause)
    if _wants_page(context):
        return render(context, "problem", status=status, heading=heading, cause=cause)
    if context.request.url.path == HEALTH_PATH:  # This path needs no login, so it must not reveal Redis's address.
        return _json({"error": heading}, status)
    return _json({"error": f"{heading}: {cause}" if status == 503 else cause}, status)


def _json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")
