-- DuckDB ranks NaN above every number. In Presto each comparison with it is false.
CREATE MACRO presto_are_ordered(a, b) AS a IS NULL OR b IS NULL OR NOT (isnan(a) OR isnan(b));
CREATE MACRO presto_gt(a, b) AS a > b AND presto_are_ordered(a, b);
CREATE MACRO presto_gte(a, b) AS a >= b AND presto_are_ordered(a, b);
CREATE MACRO presto_eq(a, b) AS a = b AND presto_are_ordered(a, b);
CREATE MACRO presto_neq(a, b) AS NOT presto_eq(a, b);

CREATE MACRO presto_sign(x) AS CASE WHEN isnan(x) THEN x ELSE sign(x) END;
CREATE MACRO presto_places(n) AS (CASE WHEN n > 400 THEN 400 WHEN n < -400 THEN -400 ELSE n END)::INTEGER;
CREATE MACRO presto_round(x) AS round(x), (x, n) AS round(x, presto_places(n));
-- DuckDB truncates x * 10^n, which turns 0.29 into 0.28. This rounds instead, and steps back if that rounded outward.
CREATE MACRO presto_truncate_double(x, n) AS invoke(lambda nearest:
    CASE WHEN abs(nearest) <= abs(x) THEN nearest
    WHEN abs(x) * pow(10, n) >= 1e15 THEN x
    ELSE round(nearest - sign(x) * pow(10, -n), presto_places(n)) END,
    round(x, presto_places(n))
);
CREATE MACRO presto_truncate(x) AS trunc(x), (x, n) AS trunc(x, presto_places(n));

CREATE MACRO presto_bitwise_and(a, b) AS a::BIGINT & b::BIGINT;
CREATE MACRO presto_bitwise_or(a, b) AS a::BIGINT | b::BIGINT;
CREATE MACRO presto_bitwise_xor(a, b) AS xor(a::BIGINT, b::BIGINT);
CREATE MACRO presto_bitwise_not(a) AS ~(a::BIGINT);
CREATE MACRO presto_random
    () AS random(),
    (bound) AS presto_require(bound > 0, 'the bound of random must be positive', floor(random() * bound)::BIGINT),
    (low, high) AS presto_require(
        low < high, 'the bounds of random must ascend', low + floor(random() * (high - low))::BIGINT
    );

CREATE MACRO presto_in_radix(radix, x) AS presto_require(radix BETWEEN 2 AND 36, 'the radix must be from 2 to 36', x);
CREATE MACRO presto_digit(letter, radix) AS invoke(
    lambda digit: presto_require(digit BETWEEN 0 AND radix - 1, 'from_base got a digit that the radix lacks', digit),
    strpos('0123456789abcdefghijklmnopqrstuvwxyz', letter) - 1
);
CREATE MACRO presto_from_base(s, radix) AS CASE WHEN s IS NOT NULL AND radix IS NOT NULL THEN presto_in_radix(radix,
    presto_require(regexp_full_match(s, '[-+]?[[:alnum:]]+'), 'from_base takes a sign and digits', (list_reduce(
        [presto_digit(letter, radix)::HUGEINT FOR letter IN string_split(lower(ltrim(s, '-+')), '')],
        lambda total, next: total * radix + next
    ) * if(s[1] = '-', -1, 1))::BIGINT)
) END;
-- DuckDB's to_base takes no negative number, and negating the smallest bigint overflows. So the last digit is
-- converted separately.
CREATE MACRO presto_to_base(x, radix) AS CASE WHEN x IS NOT NULL THEN presto_in_radix(radix, lower(
    if(x < 0, '-', '') || ltrim(to_base(abs(x // radix)::BIGINT, radix::INTEGER), '0')
        || to_base(abs(x % radix)::BIGINT, radix::INTEGER)
)) END;

-- aggregates.py uses these to combine the results of several DuckDB aggregates.
CREATE MACRO presto_finite(x) AS CASE WHEN isfinite(x) THEN x END;
CREATE MACRO presto_skewness(of_sample, n) AS of_sample * (n - 2) / sqrt(n * (n - 1.0));
CREATE MACRO presto_other_hash(x) AS CASE WHEN x IS NOT NULL THEN hash(x) END;
CREATE MACRO presto_mean_count(a, b) AS (a + b + 1) // 2;
CREATE MACRO presto_most_frequent(counts, n) AS presto_require(n > 0, 'the number of values must be positive',
    map_from_entries([
        (ranked[2], -ranked[1])
        FOR ranked IN list_sort([(-pair.value::BIGINT, pair.key) FOR pair IN map_entries(counts)])[:n]
    ])
);
CREATE MACRO presto_equal_to_each(x, items) AS [item = x FOR item IN items];
CREATE MACRO presto_step_bits(tests) AS presto_require(len(tests) <= 32, 'a funnel has at most 32 steps',
    list_sum(list_transform(tests, lambda test, place: if(test, 1::BIGINT << (place - 1), 0))));
CREATE MACRO presto_ranked(sorted, share) AS sorted[least(floor(share * len(sorted))::BIGINT + 1, len(sorted))];
CREATE MACRO presto_percentile(estimate, lowest, n, share) AS
    CASE WHEN n = len(lowest) THEN presto_ranked(lowest, share) ELSE estimate END;
CREATE MACRO presto_percentiles(estimates, lowest, n, shares) AS
    CASE WHEN n = len(lowest) THEN [presto_ranked(lowest, share) FOR share IN shares] ELSE estimates END;
