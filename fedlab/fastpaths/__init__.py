"""The speed-ups. Each gives the results of the plain path, and can be taken out alone."""
