"""Random faults at random moments, which may overlap, while a program writes and logrotate rotates its logs."""

import os
import random
import shutil
import subprocess
import threading
import time

from tests.faults.checks import check
from tests.faults.cluster import FAULTS, Cluster
from tests.faults.workloads import LINES_PER_ROUND, RULES, TARGETS, results, round_lines
from tests.support import Job, text

FAULTS_PER_CHECK = 40
SECONDS_BETWEEN_FAULTS = 1.0
SECONDS_BETWEEN_ROTATIONS = 2.0
ROTATION = {
    "a.log": "create\ncompress\ndelaycompress",
    "b.log": "copytruncate\ncompress",
    "c.log": "nocreate\nolddir old\ncreateolddir",
}
_LOGROTATE = shutil.which("logrotate", path=f"{os.environ['PATH']}:/usr/sbin")


class Program(threading.Thread):
    """Writes its lines in blocks that end anywhere, as stdio does, and reopens a renamed log after a whole line."""

    def __init__(self, folder, seed, clean):
        super().__init__(daemon=True)
        self._folder, self._seed, self._clean, self._chance = folder, seed, clean, random.Random(seed)
        self._files = {name: (folder / name).open("ab", buffering=0) for name in ROTATION}
        self.rounds = self.rotations = 0
        self.is_wanted = True
        self._rotate_at = 0
        for name, settings in ROTATION.items():
            rules = f"{folder / name} {{\nrotate 150\nmissingok\n{settings}\n}}\n"
            (folder.parent / f"{name}.conf").write_text(rules)

    def run(self):
        while self.is_wanted:
            data = text(round_lines(self._seed, self.rounds)).encode()
            self._clean.append("in/a.log", data)
            self._write(self._chance.choice(list(ROTATION)), data)
            self.rounds += 1

    def close(self):
        """Only after the check, since a line that copytruncate has cut is joined only while its writer is there."""
        for file in self._files.values():
            file.close()

    def _write(self, name, data):
        path = self._folder / name
        if not path.exists() or not os.path.samestat(path.stat(), os.fstat(self._files[name].fileno())):
            self._files[name].close()
            self._files[name] = path.open("ab", buffering=0)
        is_renamed = False
        for start in range(0, len(data), 1500):
            self._files[name].write(data[start : start + 1500])
            time.sleep(0.1)
            # logrotate itself loses what is written between its copy and its truncation, or to a file that it has
            # compressed. So the program stands still meanwhile, and an open file is renamed only once.
            rotated = self._chance.choice([each for each in ROTATION if each != name or not is_renamed])
            if time.monotonic() >= self._rotate_at:
                self._rotate(rotated)
                is_renamed |= rotated == name != "b.log"

    def _rotate(self, name):
        state, config = self._folder.parent / "logrotate.state", self._folder.parent / f"{name}.conf"
        subprocess.run([_LOGROTATE, "--force", "--state", state, config], check=True)
        self.rotations += 1
        self._rotate_at = time.monotonic() + self._chance.expovariate(1 / SECONDS_BETWEEN_ROTATIONS)


def storm(folder, seed, workload, count):
    """Yield the faults, lines and rotations so far whenever the output has been found to be a clean run's."""
    chance, struck, rounds, rotations = random.Random(seed), 0, 0, 0
    clean = Job(folder / "clean").configure(RULES, targets=TARGETS)
    cluster = Cluster(folder, "follow", workload)
    try:
        while struck < count:
            program = Program(cluster.job.folder / "in", seed, clean)
            program.rounds = rounds
            cluster.wait_until_watching(len(ROTATION))
            program.start()
            try:
                rage(cluster, chance, FAULTS, faults := min(FAULTS_PER_CHECK, count - struck))
            finally:
                program.is_wanted = False
                program.join()
            struck, rounds, rotations = struck + faults, program.rounds, rotations + program.rotations
            cluster.stop_second_producer()
            clean.run()
            check(cluster, results(clean), rounds)
            assert workload.paths <= cluster.paths_taken()
            program.close()
            yield struck, rounds * LINES_PER_ROUND, rotations
    finally:
        cluster.close()


def rage(cluster, chance, faults, count, pause=SECONDS_BETWEEN_FAULTS):
    """`faults` gives the seconds that each lasts, and `pause` the mean of those between two."""
    # Killing everything is rarer, or nothing would ever get as far as a batch.
    weights = {name: 0.3 if name == "kill_everything" else 1 for name in faults}
    lasting, strike_at = {}, 0
    while count or lasting:
        for name, (until, end) in list(lasting.items()):
            if time.monotonic() >= until:
                end()
                del lasting[name]
        if count and time.monotonic() >= strike_at:
            free = [name for name in faults if name not in lasting]
            (name,) = chance.choices(free, [weights[each] for each in free])
            lasting[name] = time.monotonic() + faults[name], cluster.begin(name)
            count, strike_at = count - 1, time.monotonic() + chance.expovariate(1 / pause)
        cluster.revive()
        time.sleep(0.02)
