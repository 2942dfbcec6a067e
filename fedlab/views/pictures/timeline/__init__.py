"""`Trace.timeline`: where a call's time went."""
