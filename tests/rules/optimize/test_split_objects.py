"""The objects of a split array stay undecoded until a rule needs their text, and that changes no byte."""

import random

import pytest

from shardmill.rules import compile_rules
from tests.rules.optimize.test_fast_paths import summary
from tests.rules.support import CONTEXT

VALUES = ['"x"', '"é, :"', '""', "1", "-0", "1.10", "1e999", "true", "null", '{"b":1,"b" :-0}', "[1,[ 2]]"]
ODD_VALUES = [r'"\u00e9\/"', r'"\ud800"', '"\t"', "9" * 5000, "01", "NaN", "[" * 198 + "]" * 198, "[" * 199 + "]" * 199]
STEPS = [
    "e_json('p')\ne_drop_fields('p')",
    "e_json('p', depth=1)",
    "e_merge_json('p', drop_parsed=True)",
    "e_set('x', json_select(v('p'), 'a'), 'y', json_select(v('p'), 'b.b'))\ne_drop_fields('p')",
    "e_set('n', op_len(v('p')))\ne_json('p', jmes='a', output='x')",
    "e_rename('p', 'q')\ne_if(v('k') == '1', e_set('r', v('q')))\ne_json('q', mode='overwrite')",
    "e_coutput('copy')\ne_regex('p', r'(?P<s>: \\S)')\ne_pack_fields('all')",
]


def make_array(chance):
    def value():
        return chance.choice(ODD_VALUES if chance.random() < 0.01 else VALUES[: chance.choice([2, len(VALUES)])])

    def element():
        members = (f'"{chance.choice("ab")}"{chance.choice([":", " : "])}{value()}' for _ in range(chance.randrange(3)))
        return value() if chance.random() < 0.1 else f"{{{','.join(members)}}}"

    separator = chance.choice([",", " ,", ",\n"])
    return f"[{separator.join(element() for _ in range(chance.randint(1, 4)))}]"


@pytest.mark.parametrize("steps", STEPS)
def test_undecoded_pieces_give_what_their_texts_give(steps):
    script, chance = f"e_split('j', output='p')\ne_drop_fields('j')\n{steps}", random.Random(steps)
    program, reference = compile_rules(script), compile_rules(script, shortcuts=False)
    for _ in range(12):
        columns = {"k": ["1", "2"] * 20, "j": [make_array(chance) for _ in range(40)]}
        assert summary(program.run_columns(columns, CONTEXT)) == summary(reference.run_columns(columns, CONTEXT))
