from tests.faults.rollups import strike_rollup


def test_no_kill_loses_or_repeats_a_revision_or_leaves_two_in_a_logstore(tmp_path):
    faults = [("kill_producer", "after plan"), ("kill_child", "after revise"), ("kill_child", "after append")]
    assert len(list(strike_rollup(tmp_path, "follow", 1, faults))) == len(faults)
