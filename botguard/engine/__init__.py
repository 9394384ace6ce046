"""Every decision: events in, effects out. No clock, I/O or thread."""
