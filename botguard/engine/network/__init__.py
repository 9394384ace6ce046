"""The network allowance, and packets that EC2 drops."""
