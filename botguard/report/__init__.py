"""Results as people read them: terminal, HTML, CSV and metrics."""
