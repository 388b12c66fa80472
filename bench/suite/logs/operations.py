"""Logs of a firewall, a warehouse, a content network and a database."""

from random import Random

import msgspec

from bench.suite.logs.common import ISO, START, SURNAMES, client, clock, pick

PORTS = [443] * 10 + [80, 80, 53, 53, 53, 22, 25, 123, 3389, 8443]
VERDICTS = ["accept"] * 14 + ["close"] * 3 + ["deny"] * 3
DEPOTS = ["Rotterdam", "Malmö", "Lyon", "Poznań"]
EDGES = ["AMS50-C1", "FRA56-P2", "IAD89-C3", "NRT57-C2", "GRU3-P1"]
CACHE_RESULTS = ["Hit"] * 13 + ["Miss"] * 5 + ["RefreshHit", "Error"]
ASSETS = ["video/{}/seg.ts", "img/{}/cover.webp", "js/{}/app.js", "fonts/{}/sans.woff2"]
STATEMENTS = [
    "SELECT id, title FROM articles WHERE author_id = {0} ORDER BY created DESC LIMIT 20",
    "UPDATE sessions SET seen = now() WHERE id = {0} AND name = '{1}'",
    "SELECT count(*) FROM comments WHERE article_id = {0}",
    "DELETE FROM carts WHERE owner = '{1}' AND id < {0}",
]


def firewall(chance: Random, second: int) -> str:
    bits = chance.getrandbits
    return (
        f"{clock(second, ISO)}Z fw-{bits(2)} TRAFFIC: src=10.{bits(2)}.{bits(8)}.{bits(8)} dst={client(chance)} "
        f"sport={bits(15) + 32768} dport={pick(chance, PORTS)} proto={'tcp' if bits(2) else 'udp'} "
        f'action={pick(chance, VERDICTS)} policy="outbound {bits(4)}" sent={bits(14)} rcvd={bits(19)}'
    )


def shipments(chance: Random, second: int) -> str:
    bits = chance.getrandbits
    parcels = [
        {"code": f"px{bits(36):09x}", "grams": bits(15) + 20, "fragile": not bits(3)} for _ in range(bits(1) + 1)
    ]
    shipment = {
        "shipment": f"S{bits(32)}",
        "packed_at": int(START.timestamp()) + second,
        "depot": pick(chance, DEPOTS),
        "packer": pick(chance, SURNAMES),
        "parcels": parcels,
    }
    return msgspec.json.encode(shipment).decode()


def cdn(chance: Random, second: int) -> str:
    bits = chance.getrandbits
    url = f"https://cdn{bits(2)}.example.com/{pick(chance, ASSETS).format(bits(16))}?v={bits(6)}"
    return (
        f"{int(START.timestamp()) + second}|{pick(chance, EDGES)}|{client(chance)}|{url}|"
        f"{200 if bits(4) else pick(chance, (304, 404, 502))}|{bits(21)}|{pick(chance, CACHE_RESULTS)}|{bits(9)}"
    )


def queries(chance: Random, second: int) -> str:
    bits = chance.getrandbits
    query = {
        "logged": clock(second, "%Y-%m-%d %H:%M:%S"),
        "session": {"user": "monitor" if not bits(3) else pick(chance, SURNAMES), "database": f"shard{bits(3)}"},
        "statement": pick(chance, STATEMENTS).format(bits(22), pick(chance, SURNAMES)),
        "stats": {"micros": bits(20) >> bits(2), "rows": bits(7)},
    }
    return msgspec.json.encode(query).decode()
