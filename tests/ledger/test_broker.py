import json

from shardmill.ledger.server.broker import make_app


def test_what_a_worker_tells_flower_of_its_sentinels_is_json_without_their_password():
    app = make_app("sentinel://127.0.0.1:1,127.0.0.1:2/ledger?sentinel_password=open-sesame")
    options = json.dumps(app.connection().info()["transport_options"])
    assert "ledger" in options and "open-sesame" not in options
