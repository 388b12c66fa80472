-- An index past the end gives NULL here, although it is an error in Presto.
CREATE MACRO presto_subscript(items, i) AS presto_require(
    i > 0 OR items IS NULL, 'positions start at 1; element_at counts from the end', items[i]
);
CREATE MACRO presto_element_at(items, i) AS presto_require(i <> 0 OR items IS NULL, 'positions start at 1', items[i]);
CREATE MACRO presto_slice(items, start, n) AS CASE WHEN items IS NOT NULL AND start IS NOT NULL AND n IS NOT NULL THEN
    presto_require(start <> 0 AND n >= 0, 'positions start at 1, and the length must not be negative',
        CASE WHEN start BETWEEN -len(items) AND len(items) THEN items[start:][:n] ELSE items[:0] END)
END;

CREATE MACRO presto_reverse_array(items) AS list_reverse(items);
CREATE MACRO presto_has_null(items) AS list_count(items) < len(items);
CREATE MACRO presto_array_max(items) AS CASE WHEN NOT presto_has_null(items) THEN list_max(items) END;
CREATE MACRO presto_array_min(items) AS CASE WHEN NOT presto_has_null(items) THEN list_min(items) END;
CREATE MACRO presto_array_position
    (items, x) AS CASE WHEN items IS NOT NULL AND x IS NOT NULL THEN coalesce(list_position(items, x), 0) END,
    (items, x, n) AS CASE WHEN items IS NOT NULL AND x IS NOT NULL AND n IS NOT NULL THEN
        coalesce(presto_element_at([place FOR place IN generate_series(1, len(items)) IF items[place] = x], n), 0) END;
CREATE MACRO presto_array_sum(items) AS CASE WHEN items IS NOT NULL THEN coalesce(list_sum(items), 0) END;
CREATE MACRO presto_array_average(items) AS list_avg(items::DOUBLE[]);
CREATE MACRO presto_array_normalize(items, p) AS CASE WHEN p IS NOT NULL AND items IS NOT NULL THEN
    presto_require(p >= 0, 'p must not be negative', CASE WHEN NOT presto_has_null(items) THEN invoke(
        lambda norm: [item / if(p = 0 OR norm = 0, 1, norm) FOR item IN items],
        pow(list_sum([pow(abs(item), p) FOR item IN items]), 1 / p)
    ) END) END;
CREATE MACRO presto_arrays_overlap(a, b) AS CASE WHEN list_has_any(a, b) THEN true
    WHEN len(a) * len(b) = 0 OR NOT (presto_has_null(a) OR presto_has_null(b)) THEN false END;
CREATE MACRO presto_shuffle(items) AS list_select(items, list_grade_up([random() FOR item IN items]));
CREATE MACRO presto_array_transpose(arrays) AS CASE WHEN arrays IS NOT NULL THEN [
    [items[place] FOR items IN arrays IF place <= len(items)]
    FOR place IN generate_series(1, coalesce(list_max([len(items) FOR items IN arrays]), 0))
] END;
CREATE MACRO presto_combinations(items, n) AS
    [list_select(items, places) FOR places IN python_combined_positions(len(items), n)];
CREATE MACRO presto_contains(items, x) AS
    CASE WHEN list_contains(items, x) THEN true WHEN x IS NOT NULL AND NOT presto_has_null(items) THEN false END;
CREATE MACRO presto_filled(items, for_null) AS
    CASE WHEN for_null IS NOT NULL THEN [coalesce(item::VARCHAR, for_null) FOR item IN items] END;

-- DuckDB's list_distinct is not used, because it drops NULL and does not keep the order.
-- A long array is sorted, since searching it for each item is quadratic.
CREATE MACRO presto_first_positions(items, places) AS list_sort(list_filter(
    places, lambda place, rank: rank = 1 OR items[place] IS DISTINCT FROM items[places[rank - 1]]
));
CREATE MACRO presto_array_distinct(items) AS CASE WHEN len(items) <= 64
    THEN list_filter(items, lambda item, place: list_position(items, item) = place)
    ELSE invoke(lambda grades: list_select(items, presto_first_positions(items, grades)), list_grade_up(items)) END;
CREATE MACRO presto_array_union(a, b) AS invoke(lambda joined: presto_array_distinct(joined), a || b);
CREATE MACRO presto_array_except(a, b) AS CASE WHEN len(b) <= 64
    THEN [kept FOR kept IN presto_array_distinct(a) IF list_position(b, kept) IS NULL]
    ELSE presto_array_union(b, a)[len(presto_array_distinct(b)) + 1:] END;
CREATE MACRO presto_array_intersect(a, b) AS CASE WHEN len(b) <= 64
    THEN [kept FOR kept IN presto_array_distinct(a) IF list_position(b, kept) IS NOT NULL]
    ELSE invoke(lambda unshared: presto_array_except(a, unshared), presto_array_except(a, b)) END;

CREATE MACRO presto_reduce
    (items, state, combine) AS list_reduce(items, combine, state),
    (items, state, combine, finish) AS
        CASE WHEN items IS NOT NULL THEN invoke(finish, list_reduce(items, combine, state)) END;

CREATE MACRO presto_repeat(x, n) AS
    presto_within_size_limit(n, presto_require(n >= 0, 'the count of repeat is negative', repeat([x], n)));
CREATE MACRO presto_steps(steps, x) AS
    presto_require(steps >= 0, 'the step of sequence does not lead to its end',
        presto_within_size_limit(floor(steps) + 1, x));
CREATE MACRO presto_sequence
    (first, last) AS presto_steps(abs(last::HUGEINT - first), generate_series(first, last, if(first <= last, 1, -1))),
    (first, last, step) AS presto_steps(
        CASE WHEN step = 0 AND last - first IS NOT NULL THEN -1
            ELSE (last::HUGEINT - first) / step END, generate_series(first, last, step)
    );
CREATE MACRO presto_time_sequence
    (first, last) AS presto_steps(abs(epoch(last) - epoch(first)) / 86400, generate_series(first, last,
        to_days(if(first <= last, 1, -1)))),
    (first, last, step) AS presto_steps((epoch(last) - epoch(first)) / epoch(step), generate_series(first, last, step));

-- The query's own lambda is expanded inside this one, so the parameter has a name that a query is unlikely to use.
CREATE MACRO presto_map_filter(pairs, test) AS
    map_from_entries(list_filter(map_entries(pairs), lambda __entry: invoke(test, __entry.key, __entry.value)));
CREATE MACRO presto_map_entries(pairs) AS [(pair.key, pair.value) FOR pair IN map_entries(pairs)];
CREATE MACRO presto_map_results(pairs, compute) AS
    list_transform(map_entries(pairs), lambda __entry: invoke(compute, __entry.key, __entry.value));
CREATE MACRO presto_transform_keys(pairs, compute) AS map(presto_map_results(pairs, compute), map_values(pairs));
CREATE MACRO presto_transform_values(pairs, compute) AS map(map_keys(pairs), presto_map_results(pairs, compute));
CREATE MACRO presto_map_zip_with(a, b, combine) AS invoke(
    lambda __keys: map(__keys, [invoke(combine, __key, a[__key], b[__key]) FOR __key IN __keys]),
    map_keys(presto_map_concat(a, b))
);
CREATE MACRO presto_zip_with(a, b, combine) AS CASE WHEN a IS NOT NULL AND b IS NOT NULL
    THEN [invoke(combine, __pair[1], __pair[2]) FOR __pair IN list_zip(a, b)] END;
CREATE MACRO presto_has(truths, truth) AS presto_contains(truths::BOOLEAN[], truth);
CREATE MACRO presto_any_match(items, test) AS
    invoke(lambda truths: presto_has(truths, true), list_transform(items, test));
CREATE MACRO presto_none_match(items, test) AS NOT presto_any_match(items, test);
CREATE MACRO presto_all_match(items, test) AS
    invoke(lambda truths: NOT presto_has(truths, false), list_transform(items, test));

CREATE MACRO presto_map_concat(a, b) AS CASE WHEN a IS NOT NULL AND b IS NOT NULL THEN map_concat(a, b) END;
-- Pairs are sorted by their key, so that equal keys follow each other. `starts` are the positions of the first ones.
CREATE MACRO presto_halves(pairs, n) AS [struct_extract_at(pair, n) FOR pair IN pairs];
CREATE MACRO presto_by_key(pairs) AS list_select(pairs, list_grade_up(presto_halves(pairs, 1)));
CREATE MACRO presto_starts(names) AS
    list_filter(generate_series(1, list_count(names)), lambda place: place = 1 OR names[place] <> names[place - 1]);
CREATE MACRO presto_with_sorted(pairs, build) AS invoke(
    lambda sorted: invoke(
        lambda names: invoke(build, names, presto_halves(sorted, 2), presto_starts(names)), presto_halves(sorted, 1)
    ), presto_by_key(pairs)
);
CREATE MACRO presto_pairs_to_map(pairs) AS
    presto_with_sorted(pairs, lambda keys, items, starts: map(list_select(keys, starts), list_select(items, starts)));
CREATE MACRO presto_pairs_to_multimap(pairs) AS presto_with_sorted(pairs, lambda keys, items, starts: map(
    list_select(keys, starts),
    [list_select(items, range(run[1], run[2])) FOR run IN list_zip(starts, starts[2:] || [list_count(keys) + 1], true)]
));
