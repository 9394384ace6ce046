"""Whether the site stays up: real nginx and the real daemon, in real time."""
