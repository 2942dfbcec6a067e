"""The questions that a trace answers about values: by client, outliers, differences, tables."""
