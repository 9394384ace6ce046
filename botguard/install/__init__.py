"""Setting botguard up on a host, checking it and taking it off again."""
