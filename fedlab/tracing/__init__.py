"""The recorder, and the wrapping that makes every executor report to it."""
