"""What the machine and AWS say about CPU and network."""
