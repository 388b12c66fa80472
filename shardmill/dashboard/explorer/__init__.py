"""Turns what a query finds into the histogram and the tables of the Query page."""
