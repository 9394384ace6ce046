"""State that outlives the daemon, in SQLite."""
