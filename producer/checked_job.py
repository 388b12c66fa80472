"""A job with all its parts checked, before anything starts."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from producer.job import Job, load_job
from shardmill.batch import LIVE
from shardmill.core.messages import say
from shardmill.core.settings import BadSetting
from shardmill.core.variables import expand
from shardmill.errors import InvalidInput, MissingDependency
from shardmill.job.spec import Spec
from shardmill.job.state import new_host_id, read_state, target_marker
from shardmill.job.units import seconds
from shardmill.sources.protocol import Reading
from sinks import build_targets
from sinks.protocol import Placement, Target


@dataclass(frozen=True)
class CheckedJob:
    job: Job
    spec: Spec
    targets: dict[str, Target] = field(repr=False)

    @property
    def max_wait(self) -> float:
        """The job's own setting, or else the longest that one of its targets prefers."""
        if (written := self.job.settings.batch.max_wait) is not None:
            return seconds(written)
        if self.job.source.revises:  # A window has gathered its events already.
            return 0
        return max(target.default_max_wait for target in self.targets.values())

    @property
    def min_interval(self) -> float:
        if self.job.settings.batch.max_wait is not None or self.job.source.revises:
            return 0
        return max(target.default_min_interval for target in self.targets.values())

    @property
    def placement(self) -> Placement:
        state = read_state(self.job.state_folder)
        return Placement(self.job.folder, target_marker(state.host if state else new_host_id(self.job.state_folder)))

    def reading(self, lane: str, *, follow: bool) -> Reading:
        job, state = self.job, read_state(self.job.state_folder)
        first_run = state.created if state and state.created else None
        reading = Reading(job.folder, job.state_folder, follow, lane, job.own_files, self.placement.marker)
        return replace(reading, first_run=first_run, ip_databases=self.spec.ip_database_paths)

    def check_variables(self) -> None:
        with self.job.document.locating_errors():
            for name, section in self.job.settings.targets.items():
                for key, value in section.items():
                    try:
                        expand(str(value))
                    except MissingDependency as error:
                        raise BadSetting(str(error), "targets", name, key) from None

    def validate_source(self) -> list[str]:
        """Return the source's warnings about its settings."""
        with self.job.document.locating_errors():
            try:
                return self.job.source.validate(self.reading(LIVE, follow=False))
            except BadSetting as error:
                raise error.under("source") from None

    def check_source(self, reading: Reading) -> None:
        with self.job.document.locating_errors():
            try:
                self.job.source.check(reading)
            except BadSetting as error:
                raise error.under("source") from None
            except MissingDependency as error:
                raise InvalidInput(f"source: {error}", str(self.job.document.path)) from None


def check_job(path: Path) -> CheckedJob:
    job = load_job(path)
    with job.document.locating_errors():
        targets = build_targets(job.settings.targets)
    checked = CheckedJob(job, job.read_spec(), targets)
    for warning in checked.validate_source():
        say(f"warning: {warning}")
    return checked
