"""Delivering alerts to the journal, Slack and Pushover."""
