"""Generated transactions are written as pgoutput sends them, and must come out whole however the stream is cut."""

import json
import struct
from itertools import pairwise

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from shardmill.batch import Piece
from shardmill.sources.message_format import Framed
from shardmill.sources.postgres_changes.changes import ChangesPiece, Chosen, Decoder
from shardmill.sources.postgres_changes.json_rows import Column, RowWriter
from shardmill.sources.postgres_changes.marks import Position
from shardmill.sources.postgres_changes.stream import Chunker

TABLE, DOMAIN, UNCHANGED = 0x74000074, 70_000, ...
NAMES = ["id", 'a "%b"', "flag", "ratio", "doc"]
TYPES = [DOMAIN, 25, 16, 701, 3802]
TEXT = st.lists(st.sampled_from([*'tnuNv\\":,%b\t\n\r\v\b\x01\x02\x03é', "\\N", ':"\\N"', "x" * 300]), max_size=6).map(
    "".join
)
FLOATS = st.sampled_from([(text, text) for text in ("NaN", "-Infinity")] + [("1e+30", 1e30), ("-0.5", -0.5)])
DOCUMENTS = st.one_of(
    TEXT.map(lambda text: (json.dumps(text),) * 2), TEXT.map(lambda text: (json.dumps({text: [text]}), {text: [text]}))
)
CELLS = st.tuples(
    *(
        st.just((None, None)) | each
        for each in (
            TEXT.map(lambda text: (text, text)),
            st.sampled_from([("t", True), ("f", False)]),
            FLOATS,
            DOCUMENTS,
        )
    )
)
"""For each column but the key: PostgreSQL's text, and the value that the event must have."""
CHANGES = st.tuples(st.sampled_from(["insert", "update", "partial", "move", "delete", "truncate", "foreign"]), CELLS)


def message(body):
    return b"w" + bytes(24) + body


def row(kind, texts):
    cells = (
        b"n" if text is None else b"u" if text is UNCHANGED else b"t" + len(text.encode()).to_bytes(4) + text.encode()
        for text in texts
    )
    return kind + len(texts).to_bytes(2) + b"".join(cells)


def definitions():
    columns = (
        struct.pack(f"!B{len(name)}sxIi", name == "id", name.encode(), type, -1)
        for name, type in zip(NAMES, TYPES, strict=True)
    )
    relation = b"R" + TABLE.to_bytes(4) + b"public\0orders\0d" + len(NAMES).to_bytes(2) + b"".join(columns)
    return [message(b"Y" + DOMAIN.to_bytes(4) + b"\0int4\0"), message(relation)]


def encoded(kind, cells):
    """Return the change's message, and its events."""
    texts, whole = ["7", *(text for text, _ in cells)], dict(zip(NAMES, [7, *(each for _, each in cells)], strict=True))
    id, old, partial = TABLE.to_bytes(4), row(b"K", ["6", *[None] * 4]), row(b"N", ["7", UNCHANGED, *texts[2:]])
    others = {name: value for name, value in whole.items() if name != NAMES[1]}
    return {
        "insert": (b"I" + id + row(b"N", texts), [("insert", whole)]),
        "update": (b"U" + id + row(b"N", texts), [("update", whole)]),
        "partial": (b"U" + id + partial, [("update", others | {"__unchanged__": NAMES[1]})]),
        "move": (b"U" + id + old + partial, [("delete", {"id": 6}), ("insert", whole | {NAMES[1]: "looked up"})]),
        "delete": (b"D" + id + old, [("delete", {"id": 6})]),
        "truncate": (b"T" + struct.pack("!IBII", 2, 0, 5, TABLE), [("truncate", {})]),
        "foreign": (b"I" + (5).to_bytes(4) + row(b"N", texts), []),
    }[kind]


def session(transactions, start):
    """What a server sends from a position on. It describes the table before the first change of each session."""
    messages = []
    for lsn, changes in transactions.items():
        if lsn >= start:
            messages += [message(b"B" + struct.pack("!QqI", lsn, 0, 1)), *([] if messages else definitions())]
            messages += [message(encoded(*change)[0]) for change in changes]
            messages.append(message(b"C" + struct.pack("!xQQq", lsn, lsn + 50, 0)))
    return messages


def events_of(chunk):
    piece = ChangesPiece([Chosen("public.orders", TABLE, 0, ("id",))], chunk.context, [msgspec.Raw(chunk.messages)])
    blocks = Decoder(piece, chunk.start, lambda *_: [b"looked up"]).blocks()
    data = b"".join(Framed(Piece("", "", 0, 0, 0), block.payload, stamped=False).data for block in blocks)
    return list(map(json.loads, data.splitlines()))


@settings(max_examples=120)
@given(st.lists(st.lists(CHANGES, max_size=4), max_size=4), st.randoms(use_true_random=False))
def test_every_change_comes_once_and_exactly_wherever_the_stream_is_cut_stopped_and_resumed(generated, chance):
    transactions = {100 * number: changes for number, changes in enumerate(generated, 1)}
    events, cursor, position = [], 0, Position(1)
    for until in (chance.choice([150, 200, 300, None]), None, None):
        chunker, messages = Chunker(cursor, position, until), session(transactions, position.lsn)
        messages = messages[: chance.randint(0, len(messages))] if until is None and cursor % 2 else messages
        cuts = sorted(chance.randint(0, len(messages)) for _ in range(3))
        for start, end in pairwise([0, *cuts, len(messages)]):
            if not chunker.has_ended and (chunk := chunker.take(messages[start:end])):
                events += events_of(chunk)
        assert not until or all(int(event["__lsn__"][:20]) < until for event in events)
        cursor, position = chunker.cursor, chunker.position
    if chunk := Chunker(cursor, position, None).take(session(transactions, position.lsn)):
        events += events_of(chunk)
    stamp = {"__time__": "946684800", "__table__": "public.orders"}
    assert events == [
        fields | stamp | {"__op__": op, "__lsn__": f"{lsn:020d}{2 * number - (kind == 'move' and op == 'delete'):010d}"}
        for lsn, changes in transactions.items()
        for number, (kind, cells) in enumerate(changes, 1)
        for op, fields in encoded(kind, cells)[1]
    ]


@settings(max_examples=120)
@given(st.lists(CELLS, min_size=1, max_size=3))
def test_the_rows_of_a_copy_keep_their_values(rows):
    escapes = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r", "\v": "\\v", "\b": "\\b"})
    lines = ("\t".join("\\N" if text is None else text.translate(escapes) for text, _ in cells) for cells in rows)
    writer = RowWriter(list(map(Column, NAMES[1:], TYPES[1:])), {"__op__": "snapshot"})
    written = writer.of_copy("".join(f"{line}\n" for line in lines).encode(), len(rows))
    assert list(map(json.loads, written.splitlines())) == [
        dict(zip(NAMES[1:], (value for _, value in cells), strict=True)) | {"__op__": "snapshot"} for cells in rows
    ]
