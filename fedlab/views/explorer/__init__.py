"""The explorer without a kernel: what is sent of a call, the page that steps through it, a report.

Python describes a call once, as JSON, and the browser steps through that by itself. What does not
fit, such as the values of the 5,000th client, the page asks its host for.
"""
