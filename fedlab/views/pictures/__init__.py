"""One folder or file for each picture."""
