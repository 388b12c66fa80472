import pytest

from shardmill.errors import InvalidInput
from shardmill.rules import Context, compile_rules
from tests.rules.support import ENTRY_POINTS, delivered, failure_of, outcome_of, run

EVENTS = [{"n": str(n), "trace": f"t{n % 1000}"} for n in range(4000)]
BY_TRACE = [
    ("rules.dsl", 'e_sample(0.25, key="trace")'),
    ("rules.dsl", 'e_sample(0.25, v("trace"))'),
    ("rules.spl", "* | sample 0.25 by trace"),
]
ALONE = [
    ("rules.dsl", "e_sample(0.25)"),
    ("rules.dsl", 'e_sample(0.25, key="absent")'),
    ("rules.spl", "* | sample 0.25"),
    ("rules.spl", "* | sample 0.25 by ''"),
]


def kept(file, script, events=EVENTS, batch="one", first=0):
    outcome = compile_rules(script, file=file).run_events([dict(each) for each in events], Context(0, batch, first))
    return [event["n"] for event in delivered(outcome).get("default", [])]


@pytest.mark.parametrize(("file", "script"), BY_TRACE)
def test_a_key_is_kept_or_dropped_whole_in_every_batch_and_language(file, script):
    numbers = kept(file, script)
    assert 850 < len(numbers) < 1150
    assert len({int(n) % 1000 for n in numbers}) * 4 == len(numbers)
    assert numbers == kept(*BY_TRACE[0], events=EVENTS[::-1], batch="another")[::-1]


def test_the_keys_of_a_sample_never_change():
    """These are the numbers below 30 whose MD5 begins with a digit from 0 to 3."""
    assert kept("rules.dsl", 'e_sample(0.25, key="n")', EVENTS[:30]) == ["6", "19", "21", "23", "24", "27", "28"]


def test_a_higher_rate_keeps_all_that_a_lower_one_does():
    samples = [set(kept("rules.dsl", f'e_sample({rate}, key="trace")')) for rate in (0, 0.01, 0.5, 1)]
    assert set() == samples[0] < samples[1] < samples[2] < samples[3] == {each["n"] for each in EVENTS}


@pytest.mark.parametrize(("file", "script"), ALONE)
def test_without_a_key_a_batch_gives_the_same_sample_however_it_is_sliced(file, script):
    numbers = kept(file, script)
    assert 850 < len(numbers) < 1150
    assert numbers == kept(file, script, EVENTS[:777]) + kept(file, script, EVENTS[777:], first=777)
    assert numbers != kept(file, script, batch="another")


@pytest.mark.parametrize(("file", "script"), [*BY_TRACE, *ALONE])
def test_every_form_of_input_gives_the_same_sample(file, script):
    whole_slices = [enter for enter in ENTRY_POINTS if "single" not in enter.__name__]
    samples = [delivered(*enter(compile_rules(script, file=file), EVENTS)) for enter in whole_slices]
    assert samples[0] == samples[1] == samples[2]


@pytest.mark.parametrize(("file", "script"), [BY_TRACE[0], ALONE[2]])
def test_events_outside_the_sample_count_as_dropped(file, script):
    outcome = outcome_of(script, EVENTS, file=file)
    assert (outcome.dropped, outcome.failures) == (len(EVENTS) - len(outcome.targets["default"]), [])


def test_a_sample_can_spare_some_events_and_take_its_rate_from_others():
    events = [{"level": "error", "rate": "0"}, {"level": "info", "rate": "0"}, {"level": "info", "rate": "1"}]
    assert run('e_if(v("level") == "info", e_sample(v("rate")))', events) == [events[0], events[2]]
    assert "from 0 to 1" in failure_of('e_sample(v("rate"))', {"rate": "10"}).reason


@pytest.mark.parametrize(
    ("file", "script", "cause"),
    [
        *(("rules.dsl", f"e_sample({rate})", "from 0 to 1") for rate in ("10", "-0.1", "True", "'nan'")),
        ("rules.dsl", "e_sample(0.5, key=7)", "name of a field"),
        ("rules.spl", "* | sample 10", "from 0 to 1"),
        ("rules.spl", "* | sample by user", "a rate"),
    ],
)
def test_a_mistaken_rate_or_key_is_refused(file, script, cause):
    with pytest.raises(InvalidInput, match=cause):
        compile_rules(script, file=file)
