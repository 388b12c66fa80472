"""What a program learns from earlier slices changes no byte of its output, and costs no more than it saves."""

import json
import random
import signal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardmill.batch import LIVE, Batch, Piece
from shardmill.core.cpu_budget import CpuTimeout, cpu_budget
from shardmill.core.events import encode_lines, parse_event
from shardmill.errors import InvalidInput
from shardmill.rules import compile_rules
from shardmill.rules.codegen.builder import CodeBuilder
from shardmill.rules.spl import json_text
from shardmill.sources.files.source import Files
from tests.rules.support import CONTEXT, as_json_lines, delivered, run_json_lines
from workers.input.reader import BatchInput
from workers.rules_pass import RulesPass

KEYS = ["a", "b", "c", "id", "__time__"]
SCRIPTS = [
    "e_kv('m')\ne_json('j')\ne_set('n', str_upper(v('a', default='')))\ne_drop_fields('m', 'j')",
    "e_json('j', fmt='full', mode='overwrite')\ne_coutput('copy')\ne_kv('m', mode='add')\ne_if(v('b'), e_output('b'))",
    "e_if(e_has('a'), e_kv('m', mode='overwrite'))\ne_json('j', depth=1)\ne_split('c')\ne_rename('a', 'b')",
    "e_json('j', jmes='a.b', output='c')\ne_set('n', json_select(v('j'), 'c[0]'))\ne_kv('m')\ne_keep_fields('[a-n]')",
    "* | parse-kv m, ' ', '=' | extend n = json_extract_scalar(j, '$.a.b') | where a is not null | project-away m",
    ".let s = * | parse-kv -greedy m, ' ', '=';\n.let x = $s | parse-json j;\n$x;\n.let y = $s | project a, b;\n$y;",
]


def varied_events(chance, count):
    def seldom(odd, usual):
        return chance.choice(odd) if chance.random() < 0.1 else usual

    def leaf():
        return seldom([None, "", 1.5, True, 'q"é', [], {"b": 2}], chance.choice([1, "x"]))

    def event():
        document = {"a": seldom([None, 3], {"b": leaf()}), "c": [leaf(), leaf()], seldom(KEYS, "id"): leaf()}
        pairs = (f"{key}={seldom(['', json.dumps('p=1 q'), 'é'], '7')}" for key in ("b", chance.choice(KEYS)))
        return {"m": seldom(["junk"], " ".join(pairs)), "j": seldom([json.dumps(document), "{"], document)}

    return [event() | seldom([{"a": "1"}, {"b": None}], {}) for _ in range(count)]


def summary(outcome):
    return delivered(outcome), outcome.dropped, outcome.failures, outcome.misses


def written(outcome):
    return {name: encode_lines(events) for name, events in outcome.targets.items()}


@pytest.mark.parametrize("on_miss", ["warn", "fail"])
@pytest.mark.parametrize("script", SCRIPTS)
def test_later_slices_give_the_plain_events_in_the_bytes_that_a_new_program_gives(script, on_miss):
    options = {"file": "rules.dsl" if script.startswith("e_") else "rules.spl", "on_miss": on_miss}
    used, plain = compile_rules(script, **options), compile_rules(script, shortcuts=False, **options)
    chance = random.Random(1)
    for _ in range(5):
        data = as_json_lines(varied_events(chance, 60))
        outcome = run_json_lines(used, data, CONTEXT)
        assert summary(outcome) == summary(plain.run_events(list(map(parse_event, data.splitlines())), CONTEXT))
        assert written(outcome) == written(run_json_lines(compile_rules(script, **options), data, CONTEXT))


STEPS = st.sampled_from(["a", "0", 'q"', "é", "", 0, 1, 40])
DOCUMENTS = st.recursive(
    st.sampled_from(["null", "1.10", "1e999", '"x"', '"\\u00e9"', '"\\ud800"', "oops"]),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.lists(st.tuples(STEPS, inner), max_size=4).map(
            lambda pairs: f"{{{', '.join(f'{json.dumps(str(key))}: {value}' for key, value in pairs)}}}"
        )
    ),
    max_leaves=8,
)


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(DOCUMENTS, st.lists(st.lists(STEPS, min_size=1, max_size=3).map(tuple), min_size=8, max_size=8))
def test_a_json_path_decoded_at_once_finds_what_is_found_level_by_level(document, paths):
    for path in paths:
        assert json_text.find(document, path) == json_text.find_by_levels(document, path)


@pytest.fixture
def loops(monkeypatch):
    """For each loop that is generated: its number of lines, and the budget that was running meanwhile."""
    seen, load = [], CodeBuilder.load

    def watched(source, name):
        if name == "loop":
            seen.append((len(source.lines), signal.getitimer(signal.ITIMER_VIRTUAL)[0]))
        return load(source, name)

    monkeypatch.setattr(CodeBuilder, "load", watched)
    return seen


def test_a_long_script_is_not_copied_for_each_guess_nor_generated_on_a_records_budget(loops):
    program = compile_rules("e_kv('m')\n" + "e_if(v('a') == 'x', e_set('b', v('c')))\n" * 500)
    lines = [" ".join(f"k{n}=1" for n in range(count)) for count in range(1, 5)] * 5
    with cpu_budget(60):
        for _ in range(2):
            program.run_columns({"m": lines}, CONTEXT)
    lengths, budgets = zip(*loops, strict=True)
    assert max(lengths) < 1.5 * min(lengths)
    assert not any(budgets)


def test_optional_keys_do_not_cost_a_new_loop_for_every_slice(loops):
    script, chance = "e_set('n', v('k1'))\ne_json('j')", random.Random(1)
    program, results = compile_rules(script), {}
    for _ in range(100):
        events = [{f"k{n}": "é" for n in range(12) if chance.random() < 0.5} | {"j": {"a": 1}} for _ in range(3)]
        data = as_json_lines(events)
        results[data] = run_json_lines(program, data, CONTEXT)
    assert len(loops) < 25
    for data, outcome in list(results.items())[-10:]:
        fresh = run_json_lines(compile_rules(script), data, CONTEXT)
        assert (summary(outcome), written(outcome)) == (summary(fresh), written(fresh))


def test_a_json_layout_that_fits_few_records_is_forgotten_and_later_learned_afresh():
    program, usual = compile_rules("e_json('j')"), {"j": ['{"a": {"b": 1}}'] * 2000}
    program.run_columns({"j": ['{"a": "odd"}']}, CONTEXT)
    kinds = [type(program.run_columns(usual, CONTEXT).targets["default"][0]) for _ in range(12)]
    assert kinds[0] is dict
    assert dict not in kinds[-3:]


def test_a_slice_that_outran_its_budget_with_no_record_to_blame_keeps_its_bytes(monkeypatch):
    data = as_json_lines([{"a": "x"}, {"a": "é"}])
    batch = Batch(LIVE, CONTEXT.clock, [Piece("s", "n", 0, len(data), 0)], "host")
    work = BatchInput(
        "b", batch, {0: data}, Files(path=["n"], format="jsonl"), compile_rules("e_set('b', 1)"), 60, ["default"]
    )

    def output():
        events = []
        RulesPass(work, {}, is_agreed=False).run(lambda _, result: events.extend(result.outcome.targets["default"]))
        return encode_lines(events)

    def outrun_once(*_):
        monkeypatch.undo()
        raise CpuTimeout

    monkeypatch.setattr(work.program, "run_structs", outrun_once)
    assert output() == output()


def test_the_deepest_script_that_compiles_still_runs_once_it_has_guesses():
    def script(depth):
        forks = (
            f".let s{n + 1} = $s{n} | where b != 'x'; .let o{n} = $s{n} | where b = 'x'; $o{n};" for n in range(depth)
        )
        return f".let s0 = * | parse-kv m, ' ', '=' | parse-kv a, ',', ':'; {''.join(forks)} $s{depth};"

    for depth in range(97, 0, -1):
        try:
            program = compile_rules(script(depth), file="rules.spl")
            break
        except InvalidInput:
            continue
    for _ in range(3):
        assert len(program.run_columns({"m": ["a=p:1 b=2"] * 9}, CONTEXT).targets[f"s{depth}"]) == 9
