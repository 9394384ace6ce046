"""Who a user agent claims to be, and whether the claim is true."""
