"""The messages and the service, generated from `protos/` by `make stubs`."""
