"""The values that every part shares. No I/O."""
