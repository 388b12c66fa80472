"""The functions that are translated here and not by sqlglot, with the kinds of their operands and results.

Brackets mark an optional parameter and `...` one that repeats. An operand is converted to its parameter's kind, where
`number` is a bigint or a double, `instant` a time whose zone does not matter, `item` the kind of the first operand's
elements, and `any` is left as it is. A result is a kind, or a word such as `first` that `kinds.py` derives from the
operands. Unless `functions.py` has a rule for a function, it becomes the macro `presto_NAME` or,
without one, a function of the package `python`.
"""

from typing import NamedTuple

_URL_TEXTS = " ".join(f"url_extract_{part}" for part in ("protocol", "host", "path", "query", "fragment"))
_SIGNATURE_TEXTS = {
    # Text
    "upper url_encode url_decode " + _URL_TEXTS: "text -> text",
    "trim ltrim rtrim": "text, [text] -> text",
    "substr": "text, long, [long] -> text",
    "replace regexp_replace": "text, text, [text] -> text",
    "lpad rpad": "text, long, [text] -> text",
    "chr": "long -> text",
    "codepoint url_extract_port": "text -> long",
    "length cardinality": "any -> long",
    "reverse": "any -> first",
    "concat": "any... -> joined",
    "concat_ws": "text, text... -> text",
    "split": "text, text, [long] -> array of text",
    "split_part": "text, text, long -> text",
    "split_to_map": "text, text, text -> map of text to text",
    "regexp_extract": "text, text, [long] -> text",
    "regexp_extract_all": "text, text, [long] -> array of text",
    "regexp_split": "text, text -> array of text",
    "url_extract_parameter": "text, text -> text",
    # Bytes
    "from_hex from_base64": "any -> binary",
    "from_utf8": "any, [text] -> text",
    # Numbers
    "ceil floor sign": "number -> first",
    "round truncate": "number, [long] -> first",
    "mod": "number, number -> common",
    "log2 log10": "double -> double",
    "bitwise_and bitwise_or bitwise_xor": "long, long -> long",
    "bitwise_not": "long -> long",
    "from_base": "text, long -> long",
    "to_base": "long, long -> text",
    "random": "[long] -> first or double",
    "e infinity nan": " -> double",
    "is_finite": "double -> boolean",
    # Arrays and maps
    "element_at subscript": "any, any -> item",
    "array_max array_min": "any -> item",
    "array_distinct": "any -> first",
    "array_union array_except array_intersect filter map_filter": "any, any -> first",
    "array_position": "any, item -> long",
    "contains": "any, item -> boolean",
    "array_join": "any, text, [text] -> text",
    "slice": "any, long, long -> first",
    "transform": "any, any -> array of last",
    "reduce": "any, any, any, [any] -> last",
    "repeat": "any, long -> array of first",
    "sequence": "long, long, [long] -> array of first",
    "map_keys": "any -> array of key",
    "map_values": "any -> array of item",
    "map_entries": "any -> unknown",
    "map_concat": "any... -> first",
    # JSON
    "json_parse": "any -> json",
    "json_format": "any -> text",
    "json_extract": "any, text -> json",
    "json_extract_scalar": "any, text -> text",
    "json_size": "any, text -> long",
    "json_array_length": "any -> long",
    "json_array_get": "any, long -> json",
    "json_array_contains": "any, any -> boolean",
    # Times
    "from_unixtime": "double, [any], [long] -> timestamp",
    "to_unixtime": "instant -> double",
    "at_timezone": "instant, text -> timestamp",
    "with_timezone": "time, text -> timestamp",
    "date_format": "time, text -> text",
    "date_parse": "text, text -> timestamp",
    "date_trunc": "text, time -> last",
    "date_add": "text, long, time -> last",
    "date_diff": "text, time, time -> long",
    "typeof": "any -> text",
    # IP addresses
    "ip_to_country ip_to_province ip_to_city": "text, [text] -> text",
    "ip_to_country_code ip_to_province_code ip_to_city_code ip_to_geo ip_to_city_geo ip_to_provider": "text -> text",
    "ip_to_domain ip_subnet_min ip_subnet_max": "text -> text",
    "ip_prefix": "text, long -> text",
    "ip_subnet_range": "text -> array of text",
    "is_subnet_of is_prefix_subnet_of": "text, text -> boolean",
}
AGGREGATES = ("histogram", "map_agg", "geometric_mean", "every")
"""The aggregate functions that sqlglot does not know."""
ALIASES = {"substring": "substr", "ceiling": "ceil", "rand": "random"}


class Signature(NamedTuple):
    parameters: list[str]
    required: int
    repeats: bool
    result: str

    def parameter(self, place: int) -> str:
        return self.parameters[min(place, len(self.parameters) - 1)]


def _signature(text: str) -> Signature:
    written, result = text.split(" -> ")
    parameters = written.split(", ") if written else []
    required = sum(not each.startswith("[") for each in parameters)
    return Signature([each.strip("[].") for each in parameters], required, written.endswith("..."), result)


SIGNATURES = {name: _signature(text) for names, text in _SIGNATURE_TEXTS.items() for name in names.split()}
ALIASES |= {name.replace("ip", "ipv6", 1): name for name in SIGNATURES if name.startswith("ip_to_")}
