"""The executor that runs the federated operators, and the children that hold its clients."""
