"""The log in PostgreSQL, which any number of hosts share."""
