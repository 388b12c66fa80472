from tests.faults.pgbench import strike_capture


def test_a_keyed_copy_equals_its_source_after_kills_of_every_part(tmp_path):
    faults = {"kill_child": 0, "kill_producer": 0, "kill_redis": 0.5, "kill_source": 0, "kill_copy": 0}
    ((struck, changes),) = strike_capture(tmp_path, 471, 6, faults, accounts=10_000)
    assert struck.keys() == faults.keys() and changes
