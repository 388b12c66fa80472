"""Browsing the events that a search statement matches: their histogram, pages, fields and marked text."""
