CREATE MACRO presto_is_ascii(s) AS strlen(s) = length(s);
CREATE MACRO presto_join(texts, separator) AS
    CASE WHEN texts IS NOT NULL THEN coalesce(array_to_string(texts, separator), '') END;
-- DuckDB's array_to_string takes only a constant separator.
CREATE MACRO presto_join_by_any(texts, separator) AS
    presto_join([separator || each FOR each IN texts], '')[length(separator) + 1:];

CREATE MACRO presto_substr
    (s, start) AS presto_substr_of(s, start, 2147483647),
    (s, start, n) AS presto_substr_of(s, start, CASE WHEN n < 0 THEN 0 WHEN n > 2147483647 THEN 2147483647 ELSE n END);
CREATE MACRO presto_substr_of(s, start, n) AS
    CASE WHEN start BETWEEN 1 AND 2147483647 THEN substr(s, start, n)
    WHEN start BETWEEN -length(s) AND -1 THEN substr(s, start, n)
    WHEN start IS NOT NULL THEN substr(s, 1, 0 * n) END;

-- DuckDB turns ß into a capital letter, and Presto leaves it as it is.
CREATE MACRO presto_upper(s) AS
    CASE WHEN contains(s, 'ß') THEN array_to_string([upper(part) FOR part IN string_split(s, 'ß')], 'ß')
        ELSE upper(s) END;
-- DuckDB keeps a letter together with its accents, where Presto reverses code points.
CREATE MACRO presto_reverse(s) AS
    CASE WHEN presto_is_ascii(s) THEN reverse(s) ELSE array_to_string(list_reverse(string_split(s, '')), '') END;

-- White space is Java's: tabs and line breaks count, and no-break spaces do not.
CREATE MACRO presto_whitespace() AS
    '[\t-\r\x1c- \x{1680}\x{2000}-\x{2006}\x{2008}-\x{200a}\x{2028}\x{2029}\x{205f}\x{3000}]+';
CREATE MACRO presto_may_be_whitespace(code) AS code <= 32 OR code BETWEEN 5760 AND 12288;
CREATE MACRO presto_ltrim
    (s) AS CASE WHEN presto_may_be_whitespace(unicode(s))
        THEN regexp_replace(s, '^' || presto_whitespace(), '') ELSE s END,
    (s, characters) AS ltrim(s, characters);
CREATE MACRO presto_rtrim
    (s) AS CASE WHEN presto_may_be_whitespace(unicode(right(s, 1)))
        THEN regexp_replace(s, presto_whitespace() || '$', '') ELSE s END,
    (s, characters) AS rtrim(s, characters);
CREATE MACRO presto_trim
    (s) AS invoke(lambda rest: presto_rtrim(rest), presto_ltrim(s)),
    (s, characters) AS trim(s, characters);

CREATE MACRO presto_chr(code) AS chr(code::INTEGER);
CREATE MACRO presto_codepoint(s) AS presto_require(length(s) = 1, 'codepoint takes one character', unicode(s));
CREATE MACRO presto_replace
    (s, old) AS replace(s, old, ''),
    (s, old, new) AS CASE WHEN old = '' AND s IS NOT NULL
        THEN new || presto_join([letter || new FOR letter IN string_split(s, '') IF letter <> ''], '')
        ELSE replace(s, old, new) END;

CREATE MACRO presto_padded_size(s, size, pad) AS
    CASE WHEN s IS NOT NULL AND pad IS NOT NULL AND size IS NOT NULL THEN presto_within_size_limit(size,
    presto_require(size >= 0 AND pad <> '', 'the size must not be negative, nor the padding empty', size::INTEGER)
) END;
CREATE MACRO presto_lpad
    (s, size) AS lpad(s, presto_padded_size(s, size, ' '), ' '),
    (s, size, pad) AS lpad(s, presto_padded_size(s, size, pad), pad);
CREATE MACRO presto_rpad
    (s, size) AS rpad(s, presto_padded_size(s, size, ' '), ' '),
    (s, size, pad) AS rpad(s, presto_padded_size(s, size, pad), pad);

-- DuckDB gives the whole text for a NULL delimiter.
CREATE MACRO presto_pieces(s, d) AS CASE WHEN d IS NOT NULL THEN string_split(s, d) END;
CREATE MACRO presto_checked_split(s, d) AS
    presto_require(d <> '' OR s IS NULL, 'the delimiter must not be empty', presto_pieces(s, d));
CREATE MACRO presto_split
    (s, d) AS presto_checked_split(s, d),
    (s, d, n) AS CASE WHEN n IS NOT NULL THEN invoke(lambda pieces:
        CASE WHEN len(pieces) <= n THEN pieces
        WHEN pieces IS NOT NULL THEN presto_require(
            n > 0, 'the limit of split must be positive',
            pieces[:n - 1] || [substr(s, list_sum([length(piece) + length(d)
                FOR piece IN pieces[:n - 1]] || [1])::BIGINT)]
        ) END, presto_checked_split(s, d)) END;
CREATE MACRO presto_split_part(s, d, n) AS presto_require(
    n > 0 OR s IS NULL OR d IS NULL, 'split_part counts pieces from 1',
    CASE WHEN d = '' THEN nullif(presto_pieces(s, d)[n], '') ELSE presto_pieces(s, d)[n] END
);
CREATE MACRO presto_split_pairs(s, between_pairs, within_pair) AS
    CASE WHEN s || between_pairs || within_pair IS NOT NULL THEN [
        (halves[1], halves[2])
        FOR halves IN [
            presto_split(pair, within_pair, 2) FOR pair IN presto_checked_split(s, between_pairs) IF pair <> ''
        ]
    ] END;
CREATE MACRO presto_split_to_map(s, between_pairs, within_pair) AS
    map_from_entries(presto_split_pairs(s, between_pairs, within_pair));
CREATE MACRO presto_split_to_multimap(s, between_pairs, within_pair) AS
    invoke(lambda found: presto_pairs_to_multimap(found), presto_split_pairs(s, between_pairs, within_pair));

CREATE MACRO presto_csv_extract_map(s, d, quote, names) AS invoke(
    lambda cells: CASE WHEN len(cells) = len(names) THEN map(names, cells) END,
    CASE WHEN contains(s, quote) OR length(d) <> 1 THEN python_csv_cells(s, d, quote) ELSE string_split(s, d) END
);

CREATE MACRO presto_regexp_pairs(s, pattern) AS CASE WHEN s || pattern IS NOT NULL THEN invoke(
    lambda found: presto_pairs_to_map(found),
    list_zip(regexp_extract_all(s, pattern, 1), regexp_extract_all(s, pattern, 2))
) END;
CREATE MACRO presto_regexp_extract_all(s, pattern, n) AS
    presto_require(n >= 0 OR s IS NULL
        OR pattern IS NULL, 'groups are counted from 0', regexp_extract_all(s, pattern, n::INTEGER));
-- For a replacement that is not a constant. `$1` and `\1` are groups, and a backslash makes any other character plain.
CREATE MACRO presto_replacement(s) AS presto_join([
    CASE WHEN regexp_full_match(part, '[$\\]\d') THEN '\' || part[2] ELSE replace(part[-1], '\', '\\') END
    FOR part IN regexp_extract_all(s, '(?s)\$\d|\\.|.')
], '');
-- For a pattern that can match no text, where DuckDB's own split leaves out the empty pieces at both ends.
CREATE MACRO presto_split_at_matches(s, pattern) AS
    string_split(regexp_replace(s, pattern, chr(64976), 'g'), chr(64976));
CREATE MACRO presto_regexp_split(s, pattern) AS
    CASE WHEN regexp_matches('', pattern) OR contains(pattern, '\b') THEN presto_split_at_matches(s, pattern)
    WHEN pattern IS NOT NULL THEN string_split_regex(s, pattern) END;
