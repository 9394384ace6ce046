"""Making, limiting, renewing and publishing rules."""
