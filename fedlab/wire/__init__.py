"""Types, programs, values and reports, to and from protobuf."""
