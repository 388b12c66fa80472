"""Strikes a real cluster with seeded faults. After each, the output must be a clean run's, and the metrics must agree.

python -m tests.faults.harness --mode follow [--workload archives] [--target redis_stream] [--folder DIR]
python -m tests.faults.harness --mode follow --workload stream --changes
python -m tests.faults.harness --faults 2000 --mode storm [--workload references]
python -m tests.faults.harness --faults 200 --mode senders --workload forward
python -m tests.faults.harness --mode follow --rollup
python -m tests.faults.harness --faults 200 --mode pgbench
"""

import argparse
import random
import tempfile
import time
from collections import Counter
from contextlib import closing
from itertools import cycle, islice, product
from pathlib import Path

from tests.faults.changes import ENDINGS, WORKER_STEPS, change_between_attempts
from tests.faults.checks import check
from tests.faults.cluster import FAULTS, Cluster
from tests.faults.pgbench import strike_capture
from tests.faults.rollups import RevisedWindows, strike_rollup
from tests.faults.senders import strike_senders
from tests.faults.storm import storm
from tests.faults.workloads import LISTENER_WORKLOADS, STORM_WORKLOADS, WORKLOADS, clean_results, round_lines


def strike(folder, mode, seed, workload, faults):
    """Run (fault, step) pairs, one to a round, and yield for each the code paths that its batches took."""
    with closing(Cluster(folder, mode, workload)) as cluster:
        expected = clean_results(folder, seed, len(faults))
        for number, (fault, step) in enumerate(faults):
            workload.lead_to(step, round_lines(seed, number), cluster)
            cluster.wait_for_trap()
            end = cluster.begin(fault)
            cluster.thaw()
            time.sleep(FAULTS[fault])
            end()
            check(cluster, Counter({key: count for key, count in expected.items() if key[0] <= number}), number + 1)
            cluster.stop_second_producer()
            yield cluster.paths_taken()


def _chosen(cases, options):
    cases = list(cases)
    random.Random(options.seed).shuffle(cases)
    share, shares = map(int, options.share.split("/"))
    return list(islice(cycle(cases), share - 1, options.faults or len(cases), shares))


def _run_faults(folder, options):
    workload = WORKLOADS[options.workload](folder, options.target)
    faults, taken = _chosen(product(FAULTS, workload.steps), options), Counter()
    for number, paths in enumerate(strike(folder, options.mode, options.seed, workload, faults)):
        taken.update(paths)
        print(f"{number + 1:4} {faults[number][0]:22} {faults[number][1]:21} exact: {sorted(paths)}", flush=True)
    assert workload.paths <= taken.keys()
    print(f"{len(faults)} faults; nothing lost, repeated or miscounted. Rounds by code path: {dict(taken)}")


def _run_changes(folder, options):
    workload = WORKLOADS[options.workload](folder, options.target, "64KB")
    steps = [step for step in WORKER_STEPS if step in workload.steps]
    cases, taken = _chosen(product(workload.changes, options.endings, steps), options), Counter()
    for number, outcome in enumerate(change_between_attempts(folder, options.mode, options.seed, workload, cases)):
        taken.update(outcome.paths)
        print(f"{number + 1:4} {cases[number]}: {outcome.missing_records} lost, {sorted(outcome.paths)}", flush=True)
    assert workload.paths <= taken.keys()
    print(f"{len(cases)} changes; nothing repeated, and every loss reported. Rounds by code path: {dict(taken)}")


def _run_rollup(folder, options):
    faults = _chosen(product(FAULTS, RevisedWindows.steps), options)
    for number, rows in enumerate(strike_rollup(folder, options.mode, options.seed, faults)):
        print(f"{number + 1:4} {faults[number][0]:22} {faults[number][1]:21} exact: {rows:,} rows", flush=True)
    print(f"{len(faults)} faults; every revision was delivered once, and the logstore holds the latest")


def _run_storm(folder, options):
    workload = STORM_WORKLOADS[options.workload](folder, options.target)
    for faults, lines, rotations in storm(folder, options.seed, workload, options.faults or 200):
        print(f"{faults:5} faults, {lines:,} lines, {rotations:,} rotations: exact", flush=True)


def _run_senders(folder, options):
    workload = LISTENER_WORKLOADS[options.workload](folder, options.target, "64KB")
    fates = strike_senders(folder, options.seed, workload, options.faults or 100)
    print(f"requests: {dict(fates)}; each accepted one was delivered once, and no refused one at all")


def _run_pgbench(folder, options):
    for struck, changes in strike_capture(folder, options.seed, options.faults or 200):
        print(f"{struck.total():5} faults, {changes:,} changes: equal checksums", flush=True)
    print(f"Faults by kind: {dict(struck)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--faults", type=int, help="by default, every combination once")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--mode", choices=["follow", "finite", "storm", "senders", "pgbench"], default="follow")
    parser.add_argument("--workload", choices=WORKLOADS, default="files")
    parser.add_argument("--target", choices=["files", "redis_stream"], default="files")
    parser.add_argument("--changes", action="store_true", help="change the source between two attempts")
    parser.add_argument("--rollup", action="store_true", help="strike a rollup whose windows get late events")
    parser.add_argument("--endings", nargs="+", choices=ENDINGS, default=ENDINGS, help="how the first of those ends")
    parser.add_argument("--folder", help="where to work; on a file system under 1 GB, the disk is really filled")
    parser.add_argument("--share", default="1/1", help="run only this share of the faults, as in 2/4")
    options = parser.parse_args()
    if options.changes and not WORKLOADS[options.workload].changes:
        parser.error("--changes needs the workload archives, stream or topic")
    if options.mode == "storm" and options.workload not in STORM_WORKLOADS:
        parser.error("a storm needs the workload files or references")
    if options.mode == "senders" and options.workload not in LISTENER_WORKLOADS:
        parser.error("senders need the workload http, otlp or forward")
    by_mode = {"storm": _run_storm, "senders": _run_senders, "pgbench": _run_pgbench}
    run = by_mode.get(options.mode, _run_rollup if options.rollup else _run_changes if options.changes else _run_faults)
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        run(Path(folder), options)


if __name__ == "__main__":
    main()
