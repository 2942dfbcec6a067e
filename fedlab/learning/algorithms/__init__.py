"""A round, and the algorithms that are made of it. No framework is imported here."""
