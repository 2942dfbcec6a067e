"""What the types are made of, and what is done with them."""
