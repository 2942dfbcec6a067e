"""Steps as boxes and arrows: `calls` draws those of a trace, and `dataflow` those of the IR."""
