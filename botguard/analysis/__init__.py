"""Counts who crawled, and when, in old logs."""
