"""Appends the last ten minutes of a made-up shop's traffic to access.log. A second run adds late events."""

import random
import time
from pathlib import Path

now = int(time.time())
with Path(__file__).with_name("access.log").open("a") as log:
    for second in range(now - 600, now):
        at = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(second))
        request = random.choice(["GET /", "GET /shop?page=2", "POST /checkout"])
        status = random.choices([200, 404, 502], [90, 7, 3])[0]
        size, seconds = random.randrange(9000), random.expovariate(8)
        print(f'192.0.2.7 - - [{at}] "{request} HTTP/1.1" {status} {size} "-" "curl/8.5.0" {seconds:.3f}', file=log)
