"""Logs of AWS, Apache and container runtimes."""

from random import Random

import msgspec

from bench.suite.logs.common import ISO, START, client, clock, pick
from bench.suite.logs.standard import BROWSERS, CODES, SECTIONS, VERBS, access, app

TARGET_GROUP = "arn:aws:elasticloadbalancing:eu-west-1:123456789012:targetgroup/web/5c1f0e7a9b2d4c68"
APACHE_ERRORS = [
    ("authz_core:error", "AH01630: client denied by server configuration: /srv/www/{}"),
    ("core:info", "AH00128: File does not exist: /srv/www/{}"),
    ("proxy_fcgi:warn", "AH01071: Got error 'Primary script unknown' for /{}"),
]


def _precise_time(chance: Random, second: int) -> str:
    return f"{clock(second, ISO)}.{chance.getrandbits(24) % 10**6:06d}Z"


def elb(chance: Random, second: int) -> str:
    """An AWS Classic Load Balancer's access log."""
    bits, status = chance.getrandbits, pick(chance, CODES)
    return (
        f"{_precise_time(chance, second)} front {client(chance)}:{bits(15) + 32768} 10.0.{bits(2)}.{bits(4)}:8080 "
        f"0.00{bits(2)} 0.{bits(9):03d} 0.000 {status} {status} {bits(10)} {bits(16)} "
        f'"{pick(chance, VERBS)} https://www.example.com:443/{pick(chance, SECTIONS)}/{bits(18)} HTTP/1.1" '
        f'"{pick(chance, BROWSERS)}" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2'
    )


def alb(chance: Random, second: int) -> str:
    """An AWS Application Load Balancer's access log."""
    bits = chance.getrandbits
    return (
        f'https {elb(chance, second)} {TARGET_GROUP} "Root=1-{bits(32):08x}-{bits(96):024x}" '
        f'"www.example.com" "session-reused" {bits(2)} {_precise_time(chance, second)} "forward" "-" "-" '
        f'"10.0.{bits(2)}.{bits(4)}:8080" "200" "-" "-" TID_{bits(128):032x}'
    )


def vpc_flow(chance: Random, second: int) -> str:
    bits, start = chance.getrandbits, int(START.timestamp()) + second
    return (
        f"2 123456789012 eni-0a1b2c3d4e5f6{bits(5):04x} {client(chance)} 10.0.{bits(2)}.{bits(8)} {bits(15) + 32768} "
        f"{pick(chance, (443, 443, 80, 22, 5432))} {6 if bits(3) else 17} {bits(7) + 1} {bits(17) + 40} "
        f"{start} {start + 60} {'ACCEPT' if bits(3) else 'REJECT'} OK"
    )


def apache_error(chance: Random, second: int) -> str:
    bits, (origin, text) = chance.getrandbits, pick(chance, APACHE_ERRORS)
    return (
        f"[{clock(second, '%a %b %d %H:%M:%S')}.{bits(24) % 10**6:06d} {clock(second, '%Y')}] [{origin}] "
        f"[pid {bits(4) + 2100}:tid {bits(7) + 2200}] [client {client(chance)}:{bits(15) + 32768}] "
        f"{text.format(f'{pick(chance, SECTIONS)}/{bits(18)}')}"
    )


def _container_time(chance: Random, second: int) -> str:
    return f"{clock(second, ISO)}.{chance.getrandbits(32) % 10**9:09d}Z"


def cri(chance: Random, second: int) -> str:
    """A service's JSON Lines, as containerd stores them."""
    return (
        f"{_container_time(chance, second)} {'stdout' if chance.getrandbits(4) else 'stderr'} F {app(chance, second)}"
    )


def docker(chance: Random, second: int) -> str:
    """A web server's access log, as Docker stores it."""
    line = {"log": f"{access(chance, second)}\n", "stream": "stdout", "time": _container_time(chance, second)}
    return msgspec.json.encode(line).decode()
