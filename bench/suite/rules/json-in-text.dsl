e_regex("message", r"^(?P<received>\S+) (?P<host>\S+) (?P<program>\w+)\[\d+\]: (?P<payload>\{.*\})$")
e_json("payload", depth=1)
e_drop_fields("message", "payload", "secret")
e_drop(e_search("level == debug"))
