"""Events, the rules for what may follow what, and the hash-chained log that holds them."""
