"""The jobs that a dashboard shows, and access to each job's ledger and job file."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from producer.job import Job, load_job
from shardmill.core.dead_letters import DeadLetterStore
from shardmill.core.variables import hide_passwords
from shardmill.dashboard.replays import Replays
from shardmill.errors import ShardmillError
from shardmill.job.spec import Spec
from shardmill.job.state import read_state
from shardmill.ledger.job import JobLedger
from shardmill.ledger.server.connection import Client
from shardmill.local.private_redis import PrivateRedis
from shardmill.monitoring import Monitor, UnknownJob, list_jobs


class NeverRan(UnknownJob):
    """The job has a job file but no ledger, because it has not run yet."""


class FolderUnavailable(ShardmillError):
    """The job's folder is not on this machine, or its job file cannot be used."""


@dataclass(frozen=True)
class Jobs:
    client: Client
    only_job: str | None = None
    """The name of the single job to show. If None, every job in the Redis is shown."""
    files: dict[str, Path] = field(default_factory=dict)
    """Job files by job name, either from the command line or found earlier."""
    private: PrivateRedis | None = None
    flower_url: str | None = None
    replays: Replays = field(default_factory=Replays)

    def names(self) -> list[str]:
        return [self.only_job] if self.only_job else list_jobs(self.client)

    def job(self, name: str) -> "JobHandle":
        if name not in self.names():
            raise UnknownJob(f"there is no job '{name}' here")
        return JobHandle(self, name)


@dataclass(frozen=True)
class JobHandle:
    """One job, for the length of one request. Nothing is cached longer, so edits to the job file show at once."""

    jobs: Jobs
    name: str

    @cached_property
    def monitor(self) -> Monitor:
        try:
            return Monitor(self.jobs.client, self.name)
        except UnknownJob:
            raise NeverRan(f"job '{self.name}' has not run yet") from None

    @cached_property
    def spec(self) -> Spec | None:
        """The script and settings that the job last ran with."""
        with suppress(NeverRan):
            return self.monitor.spec()
        return None

    @cached_property
    def file(self) -> Job:
        """The job as its file now describes it. Raises `FolderUnavailable` if that file cannot be found or used."""
        if self.jobs.only_job:
            try:
                job = load_job(self.jobs.files[self.name])
            except ShardmillError as error:
                raise FolderUnavailable(f"the job file cannot be used: {error}") from None
            if job.name != self.name:
                raise FolderUnavailable(f"the job file now has the name '{job.name}'; start the dashboard again")
            return job
        if self.name in self.jobs.files and (found := self._load_if_same_job(self.jobs.files[self.name])):
            return found
        if not self.spec:
            raise FolderUnavailable("the job has not run yet, so its folder is not known")
        folder = Path(self.spec.folder)
        for path in sorted(folder.glob("*.y*ml")):
            if found := self._load_if_same_job(path):
                self.jobs.files[self.name] = path
                return found
        raise FolderUnavailable(
            f"{folder} on the dashboard's machine does not hold this job's file and state folder. "
            "Mount the job's folder at that path, or run `shardmill dashboard JOB` where the job is"
        )

    @cached_property
    def folder_error(self) -> str:
        """Why `file` cannot be used, or an empty string if it can."""
        try:
            _ = self.file
        except FolderUnavailable as error:
            return hide_passwords(str(error))
        return ""

    def dead_letters(self) -> DeadLetterStore:
        """The job's dead letters, including those that were still waiting in the ledger."""
        store = DeadLetterStore(self.file.state_folder)
        if state := read_state(store.folder):
            JobLedger(self.jobs.client, self.name, state.ledger, state.host).collect_letters(store)
        return store

    def _load_if_same_job(self, path: Path) -> Job | None:
        """Compare ledger ids too, because the same path on this machine may hold a different job of the same name."""
        with suppress(ShardmillError, OSError):
            job = load_job(path)
            state = read_state(job.state_folder) if job.name == self.name else None
            if state and state.ledger == self.monitor.ledger.id:
                return job
        return None
