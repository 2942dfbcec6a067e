"""What a trace knows of a round of training, whatever framework ran it."""
