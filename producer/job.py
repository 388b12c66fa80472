"""A job file together with the source and the look-up tables that it names."""

import gc
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from shardmill.core.settings import BadSetting
from shardmill.job.document import read_text
from shardmill.job.file import JobFile, read_job_file
from shardmill.job.spec import Spec
from shardmill.job.units import seconds
from shardmill.lookups import Loader
from shardmill.sources import SOURCES
from shardmill.sources.protocol import Source


@dataclass(frozen=True)
class Job(JobFile):
    source: Source

    @cached_property
    def loader(self) -> Loader:
        return Loader(self.folder, self.settings.parameters, self.logstores)

    def read_spec(self) -> Spec:
        """Read the script as it is now, check it, and return all that a worker needs."""
        path = self.rules_path
        if path and not path.is_file():
            with self.document.locating_errors():
                raise BadSetting(f"there is no file {path}", "rules")
        spec = Spec(
            folder=str(self.folder),
            source=self.settings.source,
            rules_file=str(path or "rules.dsl"),
            rules=read_text(path) if path else "",
            targets=self.settings.targets,
            on_miss=self.settings.on_miss,
            on_failure=self.settings.on_failure,
            event_budget=seconds(self.settings.event_budget),
            ip_database=self.settings.ip_database,
        )
        return self.with_resources(spec)

    def with_resources(self, spec: Spec) -> Spec:
        """Check the script against the look-up tables as they are now, and put those into the spec."""
        spec.compile(self.loader)
        if resources := self.loader.snapshot():
            gc.collect()  # A compiled script has reference cycles, which would keep its copy of each table in memory.
        return replace(spec, resources=resources)


def load_job(path: Path) -> Job:
    """Read a job file and check its source. `check_job` also checks its script and targets."""
    file = read_job_file(path)
    with file.document.locating_errors():
        return Job(file.document, file.name, file.folder, file.settings, SOURCES.build(file.settings.source, "source"))
