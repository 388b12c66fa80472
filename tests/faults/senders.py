"""Random faults while several senders post to a listener without a pause. No request is sent twice."""

import random
import threading
import time
from collections import Counter, defaultdict
from contextlib import closing
from itertools import count

from tests.faults.checks import assert_exact, has_stored_letters
from tests.faults.cluster import FAULTS, Cluster
from tests.faults.storm import rage
from tests.faults.workloads import RULES, TARGETS, results, round_lines
from tests.support import Job, text, wait_for

LISTENER_FAULTS = {**FAULTS, "kill_listener": 0, "stop_producer": 0}
LINES_PER_REQUEST = 8
_SENDERS = 4
_FATES = {True: "accepted", False: "refused", None: "unanswered"}


def strike_senders(folder, seed, workload, strikes, faults=LISTENER_FAULTS):
    """Return how many requests had each fate. An unanswered one may be delivered, but only whole and only once."""
    numbers, rounds, is_over = count(), defaultdict(list), threading.Event()
    lines = round_lines(seed, 0)[:LINES_PER_REQUEST]

    def lines_of(number):
        return [line.replace("round=0", f"round={number}") for line in lines]

    def send_one():
        fate = _FATES[workload.send(lines_of(number := next(numbers)))]
        rounds[fate].append(number)
        return fate == "accepted"

    def keep_sending():
        while not is_over.is_set():
            time.sleep(0.005 if send_one() else 0.05)

    with closing(Cluster(folder, "follow", workload)) as cluster:
        senders = [threading.Thread(target=keep_sending, daemon=True) for _ in range(_SENDERS)]
        wait_for(lambda: cluster.revive() or send_one(), what=cluster.messages)
        for sender in senders:
            sender.start()
        try:
            rage(cluster, random.Random(seed), faults, strikes)
        finally:
            is_over.set()
        for sender in senders:
            sender.join()
        cluster.stop_second_producer()
        wait_for(lambda: cluster.revive() or send_one(), what=cluster.messages)
        totals = wait_for(lambda: _totals_once_spool_is_empty(cluster), seconds=240, what=cluster.messages)
        found = workload.results()
    delivered = {*rounds["accepted"], *({number for number, *_ in found} & set(rounds["unanswered"]))}
    clean = Job(folder / "clean").configure(RULES, targets=TARGETS)
    clean.write("in/a.log", text(line for number in delivered for line in lines_of(number)))
    clean.run("--workers", "1")
    assert_exact(found, results(clean), totals, len(delivered) * LINES_PER_REQUEST)
    return Counter({fate: len(each) for fate, each in rounds.items()})


def _totals_once_spool_is_empty(cluster):
    is_empty = not any((cluster.job.folder / ".shardmill/test/spool").glob("spool-*"))
    totals = cluster.totals()
    return is_empty and has_stored_letters(cluster, totals) and totals
