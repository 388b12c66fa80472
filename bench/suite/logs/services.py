"""Logs and exports in the formats of single services."""

from random import Random

import msgspec

from bench.suite.logs.common import SURNAMES, clock, email, pick

PACKAGES = ["ledger", "quotes", "orders", "margin", "gateway", "settle", "limits", "reports"]
METHODS = ["Apply", "Lookup", "Flush", "Reserve", "Commit", "Replay"]
SEVERITIES = ["I"] * 15 + ["W"] * 2 + ["E"] * 3
NOTICES = ["batch accepted", "cache refreshed", "lease renewed", "retrying after a conflict", "health check passed"]
PANICS = [
    "runtime error: invalid memory address or nil pointer dereference",
    "runtime error: index out of range [4] with length 4",
    "assignment to entry in nil map",
    "send on closed channel",
]
OPERATIONS = ["GET"] * 12 + ["PUT"] * 4 + ["HEAD"] * 3 + ["DELETE"]
STATUSES = [200] * 20 + [206, 206, 304, 403, 404, 404, 503]
BUCKETS = ["media-originals", "media-thumbs", "nightly-backups", "build-cache", "invoices"]
EXTENSIONS = ["jpg", "JPG", "png", "mp4", "pdf", "zst"]
CLIENTS = ["storectl/2.14.1 (linux; amd64)", "sync-agent/0.9.3 (darwin; arm64)", "uploader/11.0.2 (windows; amd64)"]
CITIES = ["Lisbon", "Kraków", "Ghent", "Turin", "Tromsø", "Leeds", "Graz"]
REQUESTS = [
    "late arrival, please ring {} at the door",
    "cot for a toddler",
    "invoice to my firm, questions to {}",
    "a quiet room away from the lift",
]
READINGS_HEADER = "meter,read_on,slot,substation,tariff,watt_hours,volts,quality\n"
QUALITIES = ["A"] * 17 + ["E", "E", "X"]


def frame(chance: Random) -> str:
    package, bits = pick(chance, PACKAGES), chance.getrandbits
    return (
        f"\nexchange/{package}.(*Service).{pick(chance, METHODS)}(0xc000{bits(24):06x}, 0x{bits(8):x})"
        f"\n\t/build/exchange/{package}/service.go:{bits(9) + 1} +0x{bits(10):x}"
    )


def traces(chance: Random, second: int) -> str:
    """A Go service's log, with a goroutine's stack after each recovered panic."""
    severity, bits = pick(chance, SEVERITIES), chance.getrandbits
    header = (
        f"{severity}{clock(second, '%Y%m%d %H:%M:%S')}.{bits(20) % 10**6:06d} {bits(4) + 4100} "
        f"{pick(chance, PACKAGES)}.go:{bits(9) + 1}] account {bits(20)}:"
    )
    if severity != "E":
        return f"{header} {pick(chance, NOTICES)}"
    frames = "".join([frame(chance) for _ in range(bits(3) + 2)])
    return f"{header} handler recovered\npanic: {pick(chance, PANICS)}\ngoroutine {bits(14)} [running]:{frames}"


def grok(chance: Random, second: int) -> str:
    """An object store's access log, in which anonymous requests have no user."""
    bits = chance.getrandbits
    user = f"{pick(chance, SURNAMES)}.{bits(6)}" if bits(2) else "-"
    return (
        f"{clock(second, '%a %b %d %H:%M:%S %Y')} {bits(32):08x}-{bits(16):04x}-4{bits(12):03x}-a{bits(12):03x}-"
        f"{bits(48):012x} {pick(chance, ['10.20', '10.21', '100.72'])}.{bits(8)}.{bits(8)} {user} "
        f"{pick(chance, OPERATIONS)} {pick(chance, BUCKETS)} /{bits(8):02x}/{bits(40):010x}.{pick(chance, EXTENSIONS)} "
        f'{pick(chance, STATUSES)} {bits(23)}B {bits(11) / 1000}s "{pick(chance, CLIENTS)}"'
    )


def nested(chance: Random, second: int) -> str:
    """Hotel bookings."""
    bits = chance.getrandbits
    guest = {
        "contact": {"email": email(chance), "language": "en"},
        "document": {"kind": "passport", "number": f"{pick(chance, 'CKNP')}{bits(26):08d}"},
    }
    stay = {
        "hotel": {"code": f"H{bits(9)}", "city": pick(chance, CITIES)},
        "nights": bits(3) + 1,
        "rooms": [
            {"type": pick(chance, ["single", "twin", "suite"]), "rate": bits(8) + 45} for _ in range(bits(1) + 1)
        ],
    }
    booking = {
        "reference": f"BK{bits(40):010X}",
        "booked": clock(second, "%B %d, %Y %H:%M:%S"),
        "channel": pick(chance, ["web"] * 9 + ["app"] * 7 + ["agent"] * 3 + ["monitor"]),
        "guest": guest,
        "stay": stay,
    }
    if not bits(2):
        booking["request"] = pick(chance, REQUESTS).format(f"+44 7700 900{bits(9):03d}")
    return msgspec.json.encode(booking).decode()


def enrich(chance: Random, second: int) -> str:
    """Half-hourly readings of electricity meters. A few name a substation that substations.csv does not list."""
    bits = chance.getrandbits
    return (
        f"M{bits(30):010d},{clock(second, '%d/%m/%Y')},{bits(12) % 48 + 1},SS{bits(16) % 98:03d},"
        f"{pick(chance, ['T1', 'T1', 'T2', 'T3', 'T7'])},{bits(12)},{bits(5) + 214},{pick(chance, QUALITIES)}"
    )
