"""From Python to the IR: the decorators, the federated operators, and conversion of arguments."""
