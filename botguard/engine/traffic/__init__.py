"""Who is asking for what: requests in, accounts by source out."""
