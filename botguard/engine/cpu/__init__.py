"""CPU credits: the balance, its forecast, and who is slowed to keep it up."""
