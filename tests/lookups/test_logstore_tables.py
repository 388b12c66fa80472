import json
import shutil
from contextlib import closing

import pytest

import shardmill
from shardmill.errors import InvalidInput, Unavailable
from shardmill.job.file import NamedLogstore
from shardmill.job.snapshot import Snapshot
from shardmill.logstore.manifest import open_manifest
from shardmill.lookups import Loader, loader, logstore_table
from shardmill.rules import compile_rules
from tests.clients.sls_server import KEY_ID, SECRET, Failure, SlsServer, group_of
from tests.logstore.support import NOON, Store
from tests.rules.support import value_of

DESKS = [
    {"who": "ida", "desk": 1, "state": "in"},
    {"who": "bo", "desk": 2, "state": "in", "floor": "top"},
    {"who": "ida", "desk": 3, "state": "moved"},
    {"who": "bo", "state": "gone"},
]
FOLLOWED = 'to_time=None, primary_keys="who", delete_data="state: gone"'


def timed(events, first=NOON):
    return [{"__time__": first + place, **event} for place, event in enumerate(events)]


class Pulled:
    """A call that a producer has compiled."""

    def __init__(self, folder, options="", store='"", "", "", "hr", "desks"', named=None, fields='["who", "desk"]'):
        self.call = f"res_log_logstore_pull({store}, {fields}, {options})"
        self.loader = Loader(folder, {}, {"desks": NamedLogstore("store", False)} if named is None else named)
        compile_rules(f'e_set("a", {self.call})', resources=self.loader)

    def rows(self, snapshot=None):
        """Return the table as a worker sees it."""
        table = json.loads(value_of(self.call, resources=Snapshot(snapshot or self.loader.snapshot())))
        return ["/".join(row.values()) for row in table]


@pytest.fixture(autouse=True)
def always_due(monkeypatch):
    """Let the loader's clock jump past every interval."""
    clock = iter(range(0, 10**9, 100))
    monkeypatch.setattr(loader, "time", type("Clock", (), {"monotonic": staticmethod(clock.__next__)}))


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path)
    store.write(timed(DESKS))
    return store


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ("", ["ida/1", "bo/2", "ida/3", "bo/"]),
        (f'from_time={NOON + 1}, to_time="2026-03-01 12:00:03"', ["bo/2", "ida/3"]),
        ('from_time="end"', []),
        ('fetch_include_data="state == in", fetch_exclude_data="floor: top"', ["ida/1"]),
        ('primary_keys="who"', ["ida/3", "bo/"]),
        ('primary_keys=["who", "desk"], delete_data="desk > 1"', ["ida/1", "bo/"]),
        ('primary_keys="who", upsert_data="state == in", delete_data="state: gone"', ["ida/1"]),
    ],
)
def test_the_arguments_choose_the_rows(store, tmp_path, options, rows):
    assert Pulled(tmp_path, options).rows() == rows


def test_keys_and_filters_can_use_a_column_by_its_new_name(store, tmp_path):
    options = 'primary_keys="name", fetch_include_data="name: ida and who: ida"'
    assert Pulled(tmp_path, options, fields='[("who", "name"), "desk", "none"]').rows() == ["ida/3/"]


def test_a_followed_store_gives_new_versions_and_leaves_the_old_ones_as_they_were(store, tmp_path):
    once, followed = Pulled(tmp_path), Pulled(tmp_path, FOLLOWED)
    first = followed.loader.snapshot()
    assert not followed.loader.refresh()
    store.write(timed([{"who": "bo", "desk": 7}, {"who": "ida", "state": "gone"}], NOON + 90000))
    assert followed.loader.refresh() and not once.loader.refresh()
    assert (followed.rows(first), followed.rows()) == (["ida/3"], ["bo/7"])
    store.write(timed([{"who": "ida", "desk": 8}], NOON + 10))
    assert not followed.loader.refresh()


def test_the_last_event_of_a_second_wins(store, tmp_path):
    followed = Pulled(tmp_path, FOLLOWED)
    for desk in range(4, 8):
        store.write([{"__time__": NOON + 9, "who": "ida", "desk": each} for each in (0, desk)])
        assert followed.loader.refresh()
        assert followed.rows() == Pulled(tmp_path, FOLLOWED).rows() == [f"ida/{desk}"]


def test_rows_that_leave_the_store_leave_the_table(store, tmp_path):
    followed = Pulled(tmp_path, "to_time=None")
    store.write(timed([{"who": "cy", "desk": 9}], NOON + 3 * 86400))
    with open_manifest(store.folder) as manifest:
        manifest.retire_partitions(NOON + 86400)
    assert followed.loader.refresh()
    assert followed.rows() == ["cy/9"]
    shutil.rmtree(store.folder)
    with pytest.raises(Unavailable, match=r"no logstore at .* the last good version stays"):
        followed.loader.refresh()
    Store(tmp_path).write(timed([{"who": "di", "desk": 5}]))
    assert followed.loader.refresh()
    assert followed.rows() == ["di/5"]


def test_a_store_is_found_by_its_project_or_its_folder_and_a_target_may_not_exist_yet(store, tmp_path):
    both = {"hr/desks": NamedLogstore("store", False), "desks": NamedLogstore("other", False)}
    assert len(Pulled(tmp_path, named=both).rows()) == 4
    assert len(Pulled(tmp_path, store='None, None, None, None, "store"', named={}).rows()) == 4
    assert Pulled(tmp_path, named={"desks": NamedLogstore("later", True)}).rows() == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"named": {}}, "logstores: {desks: PATH}"),
        ({"named": {"desk": NamedLogstore("store", False)}}, "did you mean 'desk'"),
        ({"options": 'primary_keys="whom"'}, "did you mean 'who'"),
        ({"options": 'delete_data="a: b"'}, "needs primary_keys"),
        ({"options": "to_time=None, fetch_interval=0"}, "1 second or more"),
        ({"options": 'from_time="soon"'}, "'soon' is not a time"),
        ({}, "more than the limit of 3 rows"),
    ],
)
def test_a_mistake_stops_the_job_from_starting(store, tmp_path, monkeypatch, options, cause):
    monkeypatch.setattr(logstore_table, "MAX_ROWS", 3)
    with pytest.raises(InvalidInput) as refusal:
        Pulled(tmp_path, **options)
    assert cause in str(refusal.value)


def test_a_hosted_logstore_is_followed_through_an_outage_and_a_split(tmp_path, monkeypatch):
    def refuse(request):
        raise Failure(401, "Unauthorized", "no")

    monkeypatch.setenv("KEY", SECRET)
    with closing(SlsServer()) as server:
        server.add(group_of([(NOON, {"who": "old", "desk": "0"})]), received=NOON - 60)
        server.add(group_of([(NOON, {"who": "ida", "desk": "1"}), (NOON, {"who": "bo", "desk": b"\xff"})]))
        address = f'"http://127.0.0.1:{server.port}", "{KEY_ID}", "${{KEY}}", "p", "l"'
        followed = Pulled(tmp_path, f"from_time={NOON}, {FOLLOWED}", store=address)
        assert followed.rows() == ["ida/1", "bo/?"]
        assert not followed.loader.refresh()
        server.reshard([0], [1, 2])
        server.add(group_of([(NOON + 1, {"who": "bo", "state": "gone"})]))
        server.judge = refuse
        with pytest.raises(Unavailable, match="Unauthorized"):
            followed.loader.refresh()
        server.judge = lambda request: None
        assert followed.loader.refresh()
        assert followed.rows() == ["ida/1"]
        assert SECRET not in repr(followed.loader.snapshot())


def test_a_job_looks_values_up_in_the_logstore_that_its_file_names(store, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"who": "ida"}\n{"who": "bo"}\n')
    table = f'res_log_logstore_pull("http://127.0.0.1:1", "id", "key", "hr", "desks", ["who", "desk"], {FOLLOWED})'
    (tmp_path / "rules.dsl").write_text(f'e_table_map({table}, "who", "desk", missing="none")')
    job = {
        "source": {"type": "files", "path": "in.jsonl", "format": "jsonl"},
        "rules": "rules.dsl",
        "logstores": {"desks": "store"},
        "targets": {"out": {"type": "files", "path": "out"}},
    }
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    shardmill.run_job(tmp_path / "job.yaml")
    found = shardmill.run_query(tmp_path / "job.yaml", "out", "* | sort who | project who, desk")
    assert found == [{"who": "bo", "desk": "none"}, {"who": "ida", "desk": "3"}]
