-- DuckDB reads a JSON fraction as a double and writes that, so 19.90 becomes 19.9 and long numbers are rounded. To keep
-- the digits, each number is made a string that starts with a noncharacter, and is unquoted after the extraction.
-- A number is appended, and cut off again, so that the last search also matches. A failed search would be retried from
-- the next character, which may be inside a string.
CREATE MACRO presto_quoted_numbers(doc) AS regexp_replace(
    doc || ' 0', '((?:"(?:[^"\\]|\\.)*"|[^"0-9-])*)(-?[0-9][-+.eE0-9]*)', '\1"' || chr(64976) || '\2"', 'g'
)[:-5];
CREATE MACRO presto_exact_json(doc, path) AS
    regexp_replace(try(json_extract(presto_quoted_numbers(doc), path)), '"' || chr(64976) || '([^"]*)"', '\1', 'g');

-- Quoting the numbers is slow, so it is done only where DuckDB may have changed one.
CREATE MACRO presto_has_unusual_number(doc) AS regexp_matches(
    doc, '[:,\[]\s*-?(?:[0-9]+\.[0-9]+0|[0-9.]+[eE][-+]?[0-9]+|[0-9.]{17,}|0\.00000[0-9]*)\s*[],}]'
);
CREATE MACRO presto_is_written_in(doc, number) AS
    (contains(doc, number || ',') OR contains(doc, number || '}')) AND NOT contains(doc, number || '0');
-- Usually DuckDB only dropped trailing zeros. If the number occurs once in the document, they are copied from there.
CREATE MACRO presto_with_zeros(number, around) AS
    CASE WHEN len(around) = 2 AND regexp_matches(around[2], '^0*\s*[],}]')
        THEN number || regexp_extract(around[2], '^0*') END;
-- These two restore the original spelling of numbers, and give NULL where DuckDB's own text is already right.
CREATE MACRO presto_respelled_scalar(found, doc, path) AS
    CASE WHEN found < ':' AND (contains(found, '.') OR contains(found, 'e')) AND NOT presto_is_written_in(doc, found)
    THEN coalesce(invoke(lambda pieces: presto_with_zeros(found, pieces), string_split(doc, found)),
        presto_exact_json(doc, path)) END;
CREATE MACRO presto_respelled(found, doc, path) AS CASE WHEN prefix(found, '"') THEN NULL
    WHEN NOT presto_is_container(found) THEN presto_respelled_scalar(found, doc, path)
    WHEN contains(doc, found) OR NOT presto_has_unusual_number(doc) THEN NULL
    WHEN path IN ('', '$') AND NOT regexp_matches(doc, '[,:\[{]\s|\s[],:}]|^\s|\s$|\\[u/]') THEN doc
    ELSE presto_exact_json(doc, path) END;

CREATE MACRO presto_json_extract(doc, path) AS invoke(
    lambda json: coalesce(presto_respelled(json::VARCHAR, doc::VARCHAR, path)::JSON, json), try(json_extract(doc, path))
);
CREATE MACRO presto_json_parse(s) AS CASE WHEN s IS NOT NULL THEN coalesce(presto_json_extract(s, '$'), s::JSON) END;
CREATE MACRO presto_json_matches(doc, path) AS try(json_extract(doc, path));

CREATE MACRO presto_is_container(json) AS prefix(json, '[') OR prefix(json, '{');
CREATE MACRO presto_json_text(json) AS
    CASE WHEN prefix(json, '"') THEN json ->> '$' WHEN NOT presto_is_container(json) AND json::VARCHAR <> 'null'
        THEN json::VARCHAR END;
CREATE MACRO presto_json_extract_scalar(doc, path) AS invoke(lambda scalar:
    CASE WHEN prefix(scalar, '"') THEN scalar ->> '$'
    WHEN scalar <> 'null' THEN coalesce(presto_respelled_scalar(scalar, doc::VARCHAR, path), scalar) END,
    try(json_value(doc, path))::VARCHAR
);
-- For a path that is not a constant. DuckDB writes ["a b"] as ."a b".
CREATE MACRO presto_json_path(path) AS regexp_replace(path, '\[["'']([^]]*)["'']\]', '."\1"', 'g');

CREATE MACRO presto_is_json_array(doc) AS try(json_type(doc)) = 'ARRAY';
CREATE MACRO presto_json_array_length(doc) AS invoke(
    lambda n: CASE WHEN n > 0 OR presto_is_json_array(doc) THEN n::BIGINT END, try(json_array_length(doc))
);
CREATE MACRO presto_json_size(doc, path) AS
    invoke(lambda part: json_array_length(part)::BIGINT + len(json_keys(part)), try(json_extract(doc, path)));
CREATE MACRO presto_json_array_get(doc, i) AS CASE WHEN presto_is_json_array(doc) AND i BETWEEN -1e9 AND 1e9
    THEN presto_json_extract(doc, '$[' || i || ']') END;
CREATE MACRO presto_json_array_contains(doc, x) AS CASE WHEN presto_is_json_array(doc) AND x IS NOT NULL THEN len([
    item FOR item IN json_extract(doc, '$[*]')::JSON[] IF CASE
        WHEN typeof(x) IN ('VARCHAR', 'BOOLEAN') THEN item::VARCHAR = to_json(x)::VARCHAR
        WHEN json_type(item) = 'DOUBLE' THEN item::DOUBLE = try_cast(x AS DOUBLE)
        WHEN json_type(item) IN ('BIGINT', 'UBIGINT')
            THEN if(typeof(x) = 'DOUBLE', item::DOUBLE = try_cast(x AS DOUBLE), item::VARCHAR = x::VARCHAR)
    END
]) > 0 END;

-- The members of an array with the path '$[*]', and of an object with '$.*'.
CREATE MACRO presto_json_members(json, path) AS CASE WHEN presto_has_unusual_number(json)
    THEN [
        regexp_replace(member, '"' || chr(64976) || '([^"]*)"', '\1', 'g')::JSON
        FOR member IN json_extract(presto_quoted_numbers(json), path)
    ]
    ELSE json_extract(json, path) END;
CREATE MACRO presto_json_array(json) AS CASE WHEN json::VARCHAR <> 'null'
    THEN presto_require(prefix(json, '['), 'only a JSON array can be cast to an array', presto_json_members(json,
        '$[*]')) END;
CREATE MACRO presto_json_map(json) AS CASE WHEN json::VARCHAR <> 'null'
    THEN presto_require(prefix(json, '{'), 'only a JSON object can be cast to a map', map(json_keys(json),
        presto_json_members(json, '$.*'))) END;

-- A string without its quotes, NULL for null, and the JSON text of anything else.
CREATE MACRO presto_json_as_text(json) AS
    CASE WHEN presto_is_container(json) THEN json::VARCHAR ELSE presto_json_text(json) END;
CREATE MACRO presto_json_object_flatten(doc) AS CASE WHEN try(json_type(doc)) = 'OBJECT'
    THEN map(json_keys(doc), [presto_json_as_text(member) FOR member IN presto_json_members(doc::JSON, '$.*')]) END;
CREATE MACRO presto_is_json_scalar(doc) AS json_type(doc) NOT IN ('ARRAY', 'OBJECT');
