"""Runs what a manifest or unit file says as plain processes, with its folders and ports moved to the test's own."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from tests.support import BIN, Process, free_port

NOBODY = 65534
# Python may be installed in root's home, so the user keeps the right to read any file. It can write only its own.
_READING = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
_AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", *_READING]


class Host:
    """A machine or container. Its commands never run as root, and their working folder is read-only."""

    def __init__(self, folders, ports=()):
        self._folder = tempfile.TemporaryDirectory(prefix="shardmill-")
        self.root = Path(self._folder.name)
        self.root.chmod(0o755)
        self._moved = {folder: f"{self.root}{folder}" for folder in folders}
        self._moved |= {str(port): str(free_port()) for port in ports} | {"0.0.0.0": "127.0.0.1"}
        self._working = self.root / "working"
        self._working.mkdir(0o555)
        self.env = {"PATH": f"{BIN}:{os.environ['PATH']}", "HOME": str(self._working)}
        self._started = []

    def here(self, text):
        words = "|".join(map(re.escape, self._moved))
        return re.sub(rf"(?<![\w/])({words})\b", lambda found: self._moved[found[0]], str(text))

    def make_writable(self, folder):
        (path := Path(self.here(folder))).mkdir(parents=True)
        if os.geteuid() == 0:
            os.chown(path, NOBODY, NOBODY)

    def write_read_only(self, folder, files):
        """The files are links into a hidden folder, as in the volume of a ConfigMap."""
        (data := (path := Path(self.here(folder))) / "..data").mkdir(parents=True)
        for name, content in files.items():
            (data / name).write_text(self.here(content))
            (path / name).symlink_to(f"..data/{name}")
        data.chmod(0o555)
        path.chmod(0o555)

    def start(self, command):
        self._started.append(Process(self._command(command), self.root, self.env))
        return self._started[-1]

    def run(self, command):
        return subprocess.run(self._command(command), env=self.env, capture_output=True, text=True)

    def close(self):
        for process in self._started:
            process.kill_all()
        self._folder.cleanup()

    def _command(self, words):
        return [*(_AS_NOBODY if os.geteuid() == 0 else ()), "env", "-C", self._working, *map(self.here, words)]
