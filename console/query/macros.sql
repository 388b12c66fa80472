-- What the rewritten SQL relies on. `number_time` depends on the time zone and is defined beside it.
-- A macro that repeats an operand is listed in trees.py.

CREATE MACRO text_number(x) AS CASE WHEN isfinite(try_cast(x AS DOUBLE)) THEN try_cast(x AS DOUBLE) END;
CREATE MACRO is_whole(x) AS regexp_full_match(x, '\s*[-+]?[0-9]+\s*');
CREATE MACRO text_integer(x) AS CASE WHEN is_whole(x) THEN try_cast(x AS HUGEINT) END;
-- Past the year 5000 a number is taken for milli-, micro- or nanoseconds.
CREATE MACRO number_seconds(x) AS x / CASE WHEN x < 1e11 THEN 1 WHEN x < 1e14 THEN 1e3 WHEN x < 1e17 THEN 1e6 ELSE 1e9 END;
CREATE MACRO time_seconds(x) AS epoch(x::TIMESTAMPTZ);
CREATE MACRO text_moment(x) AS
    coalesce(number_seconds(text_number(x)), epoch(try_cast(replace(x, ',', '.') AS TIMESTAMPTZ)));
CREATE MACRO text_seconds(x) AS try_cast(floor(text_moment(x)) AS BIGINT);
CREATE MACRO text_time(x) AS try(number_time(text_moment(x)));
CREATE MACRO json_texts(x) AS json_keys(x) || json_extract_string(x, '$.*');

-- Presto's functions, where DuckDB lacks the name or means something else by it.

-- DuckDB's memory limit does not cover the making of a single value.
CREATE MACRO modest(x, size) AS CASE WHEN size > 10000 THEN error('a sequence, repeat or padding is longer than 10000') ELSE x END;
CREATE MACRO presto_split(x, d, n) AS
    CASE WHEN len(string_split(x, d)) <= n THEN string_split(x, d)
    WHEN x IS NOT NULL THEN string_split(x, d)[:n - 1] || [array_to_string(string_split(x, d)[n:], d)] END;
CREATE MACRO presto_split_to_map(x, between_pairs, within_pair) AS CASE WHEN x IS NOT NULL THEN map_from_entries([
    (presto_split(pair, within_pair, 2)[1], presto_split(pair, within_pair, 2)[2])
    FOR pair IN string_split(x, between_pairs) IF pair <> ''
]) END;
CREATE MACRO presto_json_scalar(x) AS CASE WHEN json_type(x) NOT IN ('OBJECT', 'ARRAY') THEN x ->> '$' END;
CREATE MACRO presto_slice(x, start, n) AS x[start:][:n];
CREATE MACRO pairs_to_map(pairs) AS map_from_entries([
    pairs[list_position([pair.k FOR pair IN pairs], key)] FOR key IN list_sort(list_distinct([pair.k FOR pair IN pairs]))
]);
CREATE MACRO url_part(x, n) AS
    regexp_extract(x, '^(?:([A-Za-z][A-Za-z0-9+.-]*):)?(?://(?:[^/?#@]*@)?(\[[^]]*\]|[^/?#:]*)(?::([0-9]*))?)?([^?#]*)(?:\?([^#]*))?(?:#(.*))?', n);
CREATE MACRO url_extract_protocol(x) AS url_part(x, 1);
CREATE MACRO url_extract_host(x) AS url_part(x, 2);
CREATE MACRO url_extract_port(x) AS try_cast(url_part(x, 3) AS BIGINT);
CREATE MACRO url_extract_path(x) AS url_part(x, 4);
CREATE MACRO url_extract_query(x) AS url_part(x, 5);
CREATE MACRO url_extract_fragment(x) AS url_part(x, 6);
CREATE MACRO presto_url_decode(x) AS try(url_decode(replace(x, '+', ' ')));
CREATE MACRO url_extract_parameter(x, name) AS presto_url_decode([
    pair[length(name) + 2:] FOR pair IN string_split(url_part(x, 5), '&') IF split_part(pair, '=', 1) = name
][1]);
