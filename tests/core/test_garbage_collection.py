import gc
import weakref

import pytest

from shardmill.core.garbage_collection import collect_between_tasks


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.fixture(autouse=True)
def without_automatic_collections():
    gc.disable()
    yield
    gc.enable()


def test_the_cycles_of_a_task_are_freed_before_the_next_one():
    left = weakref.ref(Cycle())
    assert left()
    collect_between_tasks()
    assert left() is None


def test_a_cycle_that_has_outlived_a_task_is_freed_in_the_end():
    left = weakref.ref(kept := Cycle())
    collect_between_tasks()
    del kept
    for _ in range(200):
        collect_between_tasks()
    assert left() is None
