"""What the path of a container's log says about it on a Kubernetes node."""

import re
from collections.abc import Mapping
from functools import lru_cache

_NAME = r"[a-z0-9][a-z0-9.-]*"
_PATHS = (
    re.compile(rf"/(?P<namespace>{_NAME})_(?P<pod>{_NAME})_[^/_]+/(?P<container>{_NAME})/\d+\.log[^/]*\Z"),
    re.compile(rf"/(?P<pod>{_NAME})_(?P<namespace>{_NAME})_(?P<container>{_NAME})-[0-9a-f]{{12,64}}\.log[^/]*\Z"),
)
"""The file in /var/log/pods, and the link to it in /var/log/containers. Either may be mounted or copied elsewhere."""


@lru_cache(4096)
def pod_fields(path: str) -> Mapping[str, str]:
    found = next(filter(None, (pattern.search(f"/{path}") for pattern in _PATHS)), None)
    return {name: found[name] for name in ("namespace", "pod", "container")} if found else {}
