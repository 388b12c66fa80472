"""The functions that are translated here and not by sqlglot, with the kinds of their operands and results.

Brackets mark an optional parameter and `...` one that repeats. An operand is converted to its parameter's kind, where
`number` is a bigint or a double, `numbers` an array of those, `instant` a time whose zone does not matter, `item` the
kind of the first operand's elements, and `any` is left as it is. A result is a kind, in which words such as `first`
stand for what `kinds.py` derives from the operands. Unless `functions.py` has a rule for a function, it becomes the
macro `presto_NAME` or, without one, a function of the package `python`.
"""

from typing import NamedTuple

_URL_TEXTS = " ".join(f"url_extract_{part}" for part in ("protocol", "host", "path", "query", "fragment"))
SIZE_UNITS = {f"to_data_size_{unit.lower()}": unit for unit in ("B", "KB", "MB", "GB", "TB", "PB")}
DURATION_UNITS = {"to_nanoseconds": "ns", "to_microseconds": "us", "to_milliseconds": "ms", "to_seconds": "s"}
DURATION_UNITS |= {"to_minutes": "m", "to_hours": "h", "to_days": "d"}


def _with_inverses(*distributions: str) -> str:
    return " ".join(f"{name}_cdf inverse_{name}_cdf" for name in distributions)


_SIGNATURE_TEXTS = {
    # Text
    "upper url_encode url_decode " + _URL_TEXTS: "text -> text",
    "ascii_escape ascii_unescape unicode_unescape": "text -> text",
    "trim ltrim rtrim normalize": "text, [text] -> text",
    "strpos strrpos": "text, text, [long] -> long",
    "hamming_distance": "text, text -> long",
    "ilike": "text, text -> boolean",
    "str_uuid": " -> text",
    "substr": "text, long, [long] -> text",
    "replace": "text, text, [text] -> text",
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
    "split_to_multimap": "text, text, text -> map of text to array of text",
    "csv_extract_map": "text, text, text, any -> map of text to text",
    "url_extract_parameter": "text, text -> text",
    # Regular expressions
    "regexp_like": "text, regex -> boolean",
    "regexp_count": "text, regex -> long",
    "regexp_replace": "text, regex, [text] -> text",
    "regexp_extract": "text, regex, [long] -> text",
    "regexp_extract_bool": "text, regex, [long] -> boolean",
    "regexp_extract_long": "text, regex, [long] -> long",
    "regexp_extract_double": "text, regex, [long] -> double",
    "regexp_extract_all": "text, regex, [long] -> array of text",
    "regexp_extract_map": "text, regex, [any] -> map of text to text",
    "regexp_split": "text, regex -> array of text",
    # Bytes
    "to_base64 to_base64url": "binary -> text",
    "sha512 xxhash64": "binary -> binary",
    "hmac_md5 hmac_sha1 hmac_sha256 hmac_sha512": "binary, binary -> binary",
    "crc32 from_big_endian_32 from_big_endian_64": "binary -> long",
    "to_big_endian_32 to_big_endian_64": "long -> binary",
    "from_hex from_base64": "any -> binary",
    "from_utf8": "any, [text] -> text",
    # Numbers
    "ceil floor sign": "number -> first",
    "round truncate": "number, [long] -> first",
    "mod": "number, number -> common",
    "log2 log10": "double -> double",
    "bitwise_and bitwise_or bitwise_xor": "long, long -> long",
    "bit_count bitwise_left_shift bitwise_right_shift bitwise_right_shift_arithmetic": "long, long -> long",
    "bitwise_shift_left bitwise_logical_shift_right": "long, long, long -> long",
    "bitwise_not": "long -> long",
    "from_base": "text, long -> long",
    "to_base": "long, long -> text",
    "random": "[long], [long] -> first_or_double",
    "e infinity nan": " -> double",
    "is_finite is_infinite": "double -> boolean",
    "width_bucket": "double, double, [double], [long] -> long",
    "cosine_similarity": "any, any -> double",
    _with_inverses("beta", "cauchy", "laplace", "normal", "weibull"): "double, double, double -> double",
    _with_inverses("chi_squared"): "double, double -> double",
    "binomial_cdf": "long, double, long -> double",
    "inverse_binomial_cdf": "long, double, double -> long",
    "poisson_cdf": "double, long -> double",
    "inverse_poisson_cdf": "double, double -> long",
    # Units
    " ".join(SIZE_UNITS): "text -> double",
    " ".join(DURATION_UNITS): "text -> double",
    "convert_data_size": "text, [text] -> text",
    "format_data_size": "double, [text] -> text",
    "parse_data_size": "text -> long",
    "format_duration": "double -> text",
    "parse_duration": "text -> unknown",
    "to_most_succinct_time_unit": "text -> text",
    # Arrays and maps
    "element_at subscript": "any, any -> item",
    "array_max array_min": "any -> item",
    "array_distinct array_transpose shuffle": "any -> first",
    "array_union array_except array_intersect filter map_filter": "any, any -> first",
    "array_position": "any, item, [long] -> long",
    "array_sum": "numbers -> item",
    "array_average": "numbers -> double",
    "array_normalize": "numbers, double -> array of double",
    "arrays_overlap any_match all_match none_match": "any, any -> boolean",
    "combinations": "any, long -> array of first",
    "zip": "any, any... -> array of row_of_items",
    "zip_with": "any, any, any -> array of last",
    "contains": "any, item -> boolean",
    "array_join": "any, text, [text] -> text",
    "slice": "any, long, long -> first",
    "transform": "any, any -> array of last",
    "reduce": "any, any, any, [any] -> last",
    "repeat": "any, long -> array of first",
    "sequence": "long, long, [long] -> array of first",
    "map_keys": "any -> array of key",
    "map_values": "any -> array of item",
    "map_entries": "any -> array of entry",
    "transform_keys": "any, any -> map of last to item",
    "transform_values": "any, any -> map of key to last",
    "map_zip_with": "any, any, any -> map of key to last",
    "empty_approx_set": " -> array of long",
    "map_concat": "any... -> first",
    # JSON
    "json_parse": "any -> json",
    "json_format": "any -> text",
    "json_extract": "any, text -> json",
    "json_extract_scalar": "any, text -> text",
    "json_extract_bool": "any, text -> boolean",
    "json_extract_long": "any, text -> long",
    "json_extract_double": "any, text -> double",
    "json_object_flatten": "any -> map of text to text",
    "is_json_scalar": "any -> boolean",
    "json_size": "any, text -> long",
    "json_array_length": "any -> long",
    "json_array_get": "any, long -> json",
    "json_array_contains": "any, any -> boolean",
    # Times
    "from_unixtime": "double, [any], [long] -> timestamp",
    "to_unixtime": "instant -> double",
    "at_timezone": "instant, text -> timestamp",
    "with_timezone": "time, text -> timestamp",
    "date_format format_datetime": "time, text -> text",
    "date_parse parse_datetime": "text, text -> timestamp",
    "date_trunc": "text, time -> last",
    "date_add": "text, long, time -> last",
    "date_diff": "text, time, time -> long",
    "millisecond timezone_hour timezone_minute": "time -> long",
    "from_iso8601_date": "text -> date",
    "to_iso8601": "time -> text",
    "current_timezone": " -> text",
    "current_unixtimestamp": " -> long",
    "typeof": "any -> text",
    # IP addresses
    "ip_to_country ip_to_province ip_to_city": "text, [text] -> text",
    "ip_to_country_code ip_to_province_code ip_to_city_code ip_to_geo ip_to_city_geo ip_to_provider": "text -> text",
    "ip_to_domain ip_subnet_min ip_subnet_max": "text -> text",
    "ip_prefix": "text, long -> text",
    "ip_subnet_range": "text -> array of text",
    "is_subnet_of is_prefix_subnet_of": "text, text -> boolean",
    # Places and shapes
    "geohash": "any, [double] -> text",
    "st_point": "double, double -> geometry",
    "st_geometryfromtext st_linefromtext st_polygon st_astext st_boundary st_centroid": "geometry -> geometry",
    "st_envelope st_exteriorring st_startpoint st_endpoint": "geometry -> geometry",
    "st_buffer": "geometry, double -> geometry",
    "st_difference st_intersection st_symdifference": "geometry, geometry -> geometry",
    "st_contains st_crosses st_disjoint st_equals st_intersects": "geometry, geometry -> boolean",
    "st_overlaps st_touches st_within": "geometry, geometry -> boolean",
    "st_relate": "geometry, geometry, text -> boolean",
    "st_distance": "geometry, geometry -> double",
    "st_area st_length st_x st_y st_xmin st_xmax st_ymin st_ymax": "geometry -> double",
    "st_coorddim st_dimension st_numpoints st_numinteriorring": "geometry -> long",
    "st_isclosed st_isempty st_isring": "geometry -> boolean",
}
_AGGREGATE_TEXTS = {
    "every": "boolean -> boolean",
    "geometric_mean": "double -> double",
    "checksum": "any -> binary",
    "histogram histogram_u": "any -> map of first to long",
    "numeric_histogram numeric_histogram_u": "long, double, [double] -> map of double to double",
    "approx_most_frequent": "long, any, [long] -> map of second to long",
    "map_agg": "any, any -> map of first to last",
    "multimap_agg": "any, any -> map of first to array of last",
    "map_union merge": "any -> first",
    "approx_set": "any -> array of long",
    "window_funnel": "double, seconds, any, [any] -> long",
}
AGGREGATES = frozenset(" ".join(_AGGREGATE_TEXTS).split())
"""The aggregate functions that sqlglot does not know. `aggregates.py` translates them."""
ALIASES = {"substring": "substr", "ceiling": "ceil", "rand": "random", "from_base64url": "from_base64"}
ALIASES |= {"bitwise_arithmetic_shift_right": "bitwise_right_shift_arithmetic"}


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


SIGNATURES = {
    name: _signature(text) for names, text in (_SIGNATURE_TEXTS | _AGGREGATE_TEXTS).items() for name in names.split()
}
ALIASES |= {name.replace("ip", "ipv6", 1): name for name in SIGNATURES if name.startswith("ip_to_")}
