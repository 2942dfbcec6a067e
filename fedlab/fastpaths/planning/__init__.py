"""Works out once where each value of a round comes from, so that only its arithmetic is left."""
