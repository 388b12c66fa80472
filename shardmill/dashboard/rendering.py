"""Renders the HTML templates, with every value escaped."""

from functools import cache
from importlib.metadata import version
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.responses import HTMLResponse

from shardmill.dashboard.filters import FILTERS
from shardmill.dashboard.parameters import RANGES
from shardmill.dashboard.request_context import RequestContext

PLOTLY_URL = f"/vendor/plotly-{version('plotly')}.js"
"""The URL names the version, so browsers may cache the file for good."""
_FLOWER_PORT = 5555


@cache
def _templates() -> Environment:
    loader = PackageLoader("shardmill.dashboard")
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters |= FILTERS
    templates.globals |= {"ranges": RANGES, "plotly_url": PLOTLY_URL}
    return templates


def render(context: RequestContext, page: str, tab: str = "", status: int = 200, **values: object) -> HTMLResponse:
    job = context.job_name if status != 404 else None
    span = {name: context.params[name] for name in ("range", "from", "to") if context.params.get(name)}
    common_values = {
        "page": page,
        "tab": tab,
        "status": status,
        "request": context.request,
        "job": job,
        "base": f"/jobs/{quote(job or '', safe='')}",
        "api": f"/api/v1/jobs/{quote(job or '', safe='')}",
        "link": context.link,
        "kept_range": f"?{urlencode(span)}" if span and status == 200 else "",
        "flower_url": context.jobs.flower_url or context.request.base_url.replace(scheme="http", port=_FLOWER_PORT),
    }
    return HTMLResponse(_templates().get_template(f"{page}.html").render(common_values | values), status)
