"""Reads text with no model: its words, dates and people, and whether two facts are one."""
