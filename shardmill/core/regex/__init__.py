"""Running a regular expression of `re` over a whole column of texts, in one call of PCRE2."""
