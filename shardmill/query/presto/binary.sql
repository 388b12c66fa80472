CREATE MACRO presto_from_hex(s) AS
    presto_require(strlen(s) % 2 = 0, 'from_hex takes two digits for each byte', unhex(s));
-- Accepts the standard and the URL-safe alphabet, with or without padding.
CREATE MACRO presto_from_base64(s) AS
    CASE WHEN regexp_full_match(s, '(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?')
    THEN from_base64(s)
    ELSE invoke(lambda letters: from_base64(letters || repeat('=', -strlen(letters) & 3)),
        rtrim(translate(s, '-_ ' || chr(9) || chr(10) || chr(13), '+/'), '='))
    END;

-- Replaces invalid UTF-8. The pattern runs over the bytes in hexadecimal, and each match is a whole character or an
-- incomplete one. An incomplete one fails to decode, and becomes the replacement.
CREATE MACRO presto_repaired_utf8(bytes, replacement) AS presto_join([
    coalesce(try(decode(unhex(digits))), replacement) FOR digits IN regexp_extract_all(hex(bytes),
        '(?:[0-7].)+|(?:C[2-9A-F]|D.)[89AB].|(?:E0[AB].|ED[89].|E[1-9ABCEF][89AB].)(?:[89AB].)?'
        || '|(?:F0[9AB].|F48.|F[123][89AB].)(?:[89AB].){0,2}|..')
], '');
CREATE MACRO presto_from_utf8
    (bytes) AS coalesce(try(decode(bytes)), presto_repaired_utf8(bytes, chr(65533))),
    (bytes, replacement) AS CASE WHEN replacement IS NOT NULL THEN presto_require(
        length(replacement) <= 1 OR bytes IS NULL, 'the replacement must be one character, or empty',
        coalesce(try(decode(bytes)), presto_repaired_utf8(bytes, replacement))
    ) END;

CREATE MACRO presto_to_base64url(bytes) AS replace(replace(to_base64(bytes), '+', '-'), '/', '_');
