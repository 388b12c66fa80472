"""Logs in the formats that many programs write."""

from random import Random

import msgspec

from bench.suite.logs.common import ISO, SURNAMES, client, clock, email, pick

SECTIONS = ["recipes", "articles", "api/v2/lists", "static/img", "account", "videos", "tags", "comments"]
CAMPAIGNS = ["spring", "newsletter", "podcast", "retarget"]
VERBS = ["GET"] * 14 + ["POST"] * 4 + ["PUT", "DELETE"]
CODES = [200] * 30 + [201, 204, 302, 304, 304, 401, 404, 404, 500, 502]
BROWSERS = [
    *(
        f"Mozilla/5.0 ({system}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{version}.0.0.0 Safari/537.36"
        for system in ("Windows NT 10.0; Win64; x64", "Macintosh; Intel Mac OS X 10_15_7", "Linux; Android 10; K")
        for version in range(128, 140)
    ),
    *(f"Mozilla/5.0 (X11; Ubuntu; Linux x86_64; rv:{n}.0) Gecko/20100101 Firefox/{n}.0" for n in range(130, 140)),
    *["okhttp/4.12.0", "python-requests/2.32.3", "Go-http-client/2.0"] * 3,
]
LEVELS = ["debug"] * 3 + ["info"] * 14 + ["warn", "warn", "error"]
SERVICES = ["catalog", "accounts", "billing", "mailer", "indexer", "media"]
ACTIONS = ["request served", "job finished", "list updated", "upstream was slow", "session renewed"]
HOSTS = [f"{role}{number}" for role in ("web", "db", "edge") for number in range(1, 9)]
W3C_HEADER = (
    "#Version: 1.0\n"
    "#Fields: date time c-ip cs-method cs-uri-stem cs-uri-query cs(User-Agent) sc-status sc-bytes time-taken\n"
)
ORDERS_HEADER = "order,placed,sku,quantity,country\n"
SKUS = ["SKU-101"] * 6 + ["SKU-102"] * 3 + ["SKU-103"] * 9 + ["SKU-104", "SKU-120"]
COUNTRIES = ["DE", "DE", "DE", "FR", "FR", "SE", "NO", "CH", "GB"]
FAILURES = [
    ("payment.Gateway.charge(Gateway", "com.example.shop.payment.PaymentException: card declined"),
    ("order.OrderStore.save(OrderStore", "java.lang.IllegalStateException: transaction rolled back"),
    ("ship.Labels.print(Labels", "java.lang.NullPointerException"),
]
FRAMEWORK = [
    "web.Dispatcher.handle(Dispatcher",
    "web.FilterChain.next(FilterChain",
    "tx.Interceptor.invoke(Interceptor",
]


def access(chance: Random, second: int) -> str:
    """The combined format of nginx and Apache."""
    bits = chance.getrandbits
    path = f"/{pick(chance, SECTIONS)}/{bits(18)}"
    query = pick(chance, ("", "", f"?page={bits(4)}", f"?utm_source=mail&utm_campaign={CAMPAIGNS[bits(2)]}"))
    request = f"{pick(chance, VERBS)} {path}{query}" if bits(4) else "GET /healthz"
    referer = f"https://www.example.com/{pick(chance, SECTIONS)}/{bits(10)}" if bits(2) else "-"
    return (
        f"{client(chance)} - {'-' if bits(3) else pick(chance, SURNAMES)} [{clock(second, '%d/%b/%Y:%H:%M:%S +0000')}] "
        f'"{request} HTTP/{"1.1" if bits(2) else "2.0"}" {pick(chance, CODES)} {bits(16)} '
        f'"{referer}" "{pick(chance, BROWSERS)}"'
    )


def vhosts(chance: Random, second: int) -> str:
    return f"{pick(chance, SERVICES)}.example.com:443 {access(chance, second)}"


def w3c(chance: Random, second: int) -> str:
    bits = chance.getrandbits
    return (
        f"{clock(second, '%Y-%m-%d %H:%M:%S')} {client(chance)} {pick(chance, VERBS)} "
        f"/{pick(chance, SECTIONS)}/{bits(18)} page={bits(4)} {pick(chance, BROWSERS).replace(' ', '+')} "
        f"{pick(chance, CODES)} {bits(16)} {bits(9)}"
    )


def logfmt(chance: Random, second: int) -> str:
    bits, level = chance.getrandbits, pick(chance, LEVELS)
    line = (
        f"ts={clock(second, ISO)}.{bits(16) % 1000:03d}Z level={level} caller={pick(chance, SERVICES)}.go:{bits(9)} "
        f'msg="{pick(chance, ACTIONS)}" method={pick(chance, VERBS)} path=/{pick(chance, SECTIONS)}/{bits(18)} '
        f"status={pick(chance, CODES)} duration={bits(14) / 100}ms"
    )
    if level == "error":
        return f'{line} err="dial tcp {client(chance)}:5432: connection refused"'
    return line if bits(1) else f"{line} user={pick(chance, SURNAMES)}"


def app(chance: Random, second: int) -> str:
    """A service's JSON Lines."""
    bits = chance.getrandbits
    event = {
        "ts": f"{clock(second, ISO)}.{bits(16) % 1000:03d}Z",
        "level": pick(chance, LEVELS),
        "service": pick(chance, SERVICES),
        "msg": pick(chance, ACTIONS) if bits(1) else f"confirmation sent to {email(chance)}",
        "http": {
            "method": pick(chance, VERBS),
            "path": f"/{pick(chance, SECTIONS)}/{bits(18)}",
            "client": client(chance),
        },
        "status": pick(chance, CODES),
        "elapsed_ms": bits(14) / 100,
        "trace_id": f"{bits(128):032x}",
        "secret": f"sk_{bits(80):020x}",
    }
    if not bits(3):
        event["attempt"] = bits(2) + 1
    return msgspec.json.encode(event).decode()


def personal(chance: Random, second: int) -> str:
    """JSON Lines with addresses, card numbers and tokens in free text."""
    bits, address = chance.getrandbits, email(chance)
    sensitive = (
        f"receipt sent to {address}",
        f"card 4111 1111 1111 {bits(13):04d} declined",
        f"refused Bearer {bits(96):x}",
    )
    event = {
        "time": clock(second, f"{ISO}Z"),
        "level": pick(chance, LEVELS),
        "msg": pick(chance, ACTIONS if bits(1) else sensitive),
        "user": {"id": bits(17), "email": address},
        "client": client(chance) if bits(3) else f"2001:db8:{bits(12) + 1:x}::{bits(16):x}",
        "took_ms": bits(12) / 10,
    }
    if not bits(4):
        event["password"] = f"{bits(48):x}"
    return msgspec.json.encode(event).decode()


def _daemon(chance: Random) -> tuple[int, str, int, str]:
    """A syslog message's priority, program, process id (0 for none) and text."""
    bits, kind = chance.getrandbits, chance.random()
    if kind < 0.25:
        attempt = pick(chance, ("Accepted publickey for", "Failed password for", "Failed password for invalid user"))
        return (
            38,
            "sshd",
            bits(15) + 1,
            f"{attempt} {pick(chance, SURNAMES)} from {client(chance)} port {bits(16)} ssh2",
        )
    if kind < 0.55:
        return 30, "systemd", 1, f"Started Session {bits(16)} of user {pick(chance, SURNAMES)}."
    if kind < 0.85:
        return (
            22,
            "postfix/smtp",
            bits(15) + 1,
            f"{bits(40):010X}: to=<{email(chance)}>, delay={bits(8) / 10}, status=sent",
        )
    if kind < 0.95:
        return 31, "chronyd", 77, f"offset from {client(chance)} is {bits(10)} microseconds"
    return 3, "kernel", 0, f"sda: write error in sector {bits(28)}"


def syslog(chance: Random, second: int) -> str:
    """RFC 3164, as it is sent."""
    priority, program, pid, text = _daemon(chance)
    time = clock(second, "%b %e %H:%M:%S")
    return f"<{priority}>{time} {pick(chance, HOSTS)} {program}{f'[{pid}]' if pid else ''}: {text}"


def syslog_iso(chance: Random, second: int) -> str:
    """As rsyslog writes it to a file."""
    _, program, pid, text = _daemon(chance)
    time = f"{clock(second, ISO)}.{chance.getrandbits(24) % 10**6:06d}+00:00"
    return f"{time} {pick(chance, HOSTS)} {program}{f'[{pid}]' if pid else ''}: {text}"


def syslog_5424(chance: Random, second: int) -> str:
    priority, program, pid, text = _daemon(chance)
    time = f"{clock(second, ISO)}.{chance.getrandbits(16) % 1000:03d}Z"
    return f"<{priority}>1 {time} {pick(chance, HOSTS)} {program} {pid or '-'} - - {text}"


def orders(chance: Random, second: int) -> str:
    bits = chance.getrandbits
    return (
        f"{bits(30)},{clock(second, '%Y-%m-%d %H:%M:%S')},{pick(chance, SKUS)},{bits(2) + 1},{pick(chance, COUNTRIES)}"
    )


def plain(chance: Random, second: int) -> str:
    """Text without a time."""
    bits = chance.getrandbits
    return f"{pick(chance, SERVICES)} worker {bits(4)}: {pick(chance, ACTIONS)} for {email(chance)} after {bits(10)} ms"


def timed(chance: Random, second: int) -> str:
    """Text that begins with a time and a level."""
    time = f"{clock(second, '%Y-%m-%d %H:%M:%S')},{chance.getrandbits(16) % 1000:03d}"
    return f"{time} {pick(chance, LEVELS).upper()} {plain(chance, second)}"


def logback(chance: Random, second: int) -> str:
    """A Java service's log, in which a tenth of the records have a stack trace."""
    bits, kind = chance.getrandbits, chance.random()
    time = f"{clock(second, '%Y-%m-%d %H:%M:%S')}.{bits(16) % 1000:03d}"
    origin = f"[http-{bits(4)}] com.example.shop.order.Checkout - order {bits(20)}"
    if kind < 0.75:
        return f"{time} INFO  {origin} placed in {bits(10) + bits(7)} ms"
    if kind < 0.9:
        return f"{time} DEBUG {origin} has {bits(3) + 1} items"
    place, exception = pick(chance, FAILURES)
    frames = "".join([f"\n\tat org.example.{pick(chance, FRAMEWORK)}.java:{bits(9) + 1})" for _ in range(bits(3) + 4)])
    cause = "" if bits(2) else f"\nCaused by: java.sql.SQLTimeoutException: no answer{frames}\n\t... 2 more"
    return (
        f"{time} ERROR {origin} failed\n{exception}\n\tat com.example.shop.{place}.java:{bits(8) + 1}){frames}{cause}"
    )
