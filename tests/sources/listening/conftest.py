import ssl
from contextlib import ExitStack, closing
from itertools import count
from types import SimpleNamespace

import pytest

from tests.sources.listening.listeners import Listening, make_certificates


@pytest.fixture
def listen(tmp_path):
    """A function that starts a listener, given its type and settings."""
    numbers = count()
    with ExitStack() as started:
        yield lambda kind, **settings: started.enter_context(
            closing(Listening(tmp_path / str(next(numbers)), kind, **settings))
        )


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    make_certificates(folder := tmp_path_factory.mktemp("certificates"))
    anonymous, known = (ssl.create_default_context(cafile=folder / "ca.pem") for _ in range(2))
    known.load_cert_chain(folder / "client.pem", folder / "client.key")
    plain = {"cert_file": str(folder / "server.pem"), "key_file": str(folder / "server.key")}
    mutual = {**plain, "ca_file": str(folder / "ca.pem")}
    return SimpleNamespace(folder=folder, plain=plain, mutual=mutual, anonymous=anonymous, known=known)
