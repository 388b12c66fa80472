CREATE MACRO presto_date_add(unit, n, t) AS t + ('1 ' || unit)::INTERVAL * n;

-- DuckDB knows an offset as a zone only in the form GMT+05:30.
CREATE MACRO presto_zone(name) AS regexp_replace(name, '^(?i:UTC|GMT)?([-+][0-9])', 'GMT\1');

-- MySQL's specifiers that strftime lacks.
CREATE MACRO presto_ordinal_day(t) AS
    day(t) || CASE WHEN day(t) // 10 = 1 THEN 'th' ELSE coalesce(['st', 'nd', 'rd'][day(t) % 10], 'th') END;
CREATE MACRO presto_sunday(t) AS t::DATE - dayofweek(t)::INTEGER;
CREATE MACRO presto_sunday_week(t) AS strftime(presto_sunday(t), '%U');
CREATE MACRO presto_sunday_year(t) AS strftime(presto_sunday(t), '%Y');
CREATE MACRO presto_monday_week(t) AS lpad(((dayofyear(t) - isodow(t) + 10) // 7)::VARCHAR, 2, '0');
-- Presto's two-digit years are those from 1970 to 2069. DuckDB's start a year earlier.
CREATE MACRO presto_from_1970(t) AS CASE WHEN year(t) = 1969 THEN t + INTERVAL 100 YEAR ELSE t END;

CREATE MACRO presto_joda_number(letter, t) AS CASE letter
    WHEN 'y' THEN year(t) WHEN 'Y' THEN year(t) WHEN 'x' THEN isoyear(t) WHEN 'M' THEN month(t) WHEN 'w' THEN week(t)
    WHEN 'D' THEN dayofyear(t) WHEN 'd' THEN day(t) WHEN 'e' THEN isodow(t) WHEN 'm' THEN minute(t)
    WHEN 'H' THEN hour(t) WHEN 'k' THEN (hour(t) + 23) % 24 + 1
    WHEN 'K' THEN hour(t) % 12 WHEN 'h' THEN (hour(t) + 11) % 12 + 1
    ELSE second(t) END;
CREATE MACRO presto_millisecond(t) AS millisecond(t) % 1000;

CREATE MACRO presto_current_timezone() AS current_setting('TimeZone');
CREATE MACRO presto_current_unixtimestamp() AS floor(epoch(now()))::BIGINT;
CREATE MACRO presto_utc_offset(local, instant) AS round((epoch(wall_clock(local)) - time_seconds(instant)) / 60)::BIGINT;
CREATE MACRO presto_offset_hour(minutes) AS minutes // 60;
CREATE MACRO presto_offset_minute(minutes) AS minutes % 60;
CREATE MACRO presto_offset_text(minutes, colon) AS
    printf('%s%02d%s%02d', if(minutes < 0, '-', '+'), abs(minutes) // 60, colon, abs(minutes) % 60);
CREATE MACRO presto_iso8601(t, minutes) AS
    strftime(t, '%Y-%m-%dT%H:%M:%S.%g') || if(minutes = 0, 'Z', presto_offset_text(minutes, ':'));
