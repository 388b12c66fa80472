import random

import pytest

from tests.faults.cluster import FAULTS
from tests.faults.harness import strike
from tests.faults.senders import strike_senders
from tests.faults.storm import storm
from tests.faults.trapped import STEPS
from tests.faults.workloads import WORKLOADS, HttpRequests, RotatedLogs, Workload


@pytest.mark.parametrize(("mode", "first"), [("follow", 0), ("finite", 1)])
def test_no_fault_loses_repeats_or_miscounts_an_event(tmp_path, mode, first):
    steps = random.Random(1).sample(STEPS, len(FAULTS))
    faults = [*list(zip(FAULTS, steps, strict=True))[first::2], ("kill_child", "after rename")]
    assert len(list(strike(tmp_path, mode, 1, Workload(tmp_path), faults))) == len(faults)


def test_nor_does_a_storm_of_them_while_logrotate_is_at_work(tmp_path):
    ((faults, lines, rotations),) = storm(tmp_path, 1, RotatedLogs(tmp_path), count=12)
    assert faults == 12 and lines and rotations


@pytest.mark.parametrize(
    ("name", "faults"),
    [
        ("references", [("kill_producer", "after plan"), ("kill_child", "after append")]),
        ("parked", [("kill_producer", "after park"), ("drop_connections", "before commit")]),
    ],
    ids=["references", "parked"],
)
def test_nor_does_one_while_followed_files_go_by_reference_or_batches_are_parked(tmp_path, name, faults):
    workload = WORKLOADS[name](tmp_path, "redis_stream")
    assert [workload.paths <= paths for paths in strike(tmp_path, "follow", 1, workload, faults)] == [True, True]


def test_a_request_that_a_listener_has_answered_is_delivered_once_whatever_is_killed(tmp_path):
    faults = {"kill_listener": 0, "kill_producer": 0, "fill_disk": 1}
    fates = strike_senders(tmp_path, 2, HttpRequests(tmp_path, "files", "64KB"), 4, faults)
    assert fates["accepted"] and fates["refused"]
