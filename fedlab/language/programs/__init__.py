"""What is worked out from the IR, and added to its nodes."""
