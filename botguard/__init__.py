"""Keeps a burstable host in credit. Every module here is internal: see docs/interface.md."""
