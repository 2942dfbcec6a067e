"""What several views read from a call's records. Nothing here draws."""
