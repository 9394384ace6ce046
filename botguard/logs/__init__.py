"""Access logs: finding, reading, following and parsing them."""
