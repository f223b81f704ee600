"""Searching an Op's tunings."""
