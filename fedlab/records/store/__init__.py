"""Where a log keeps its calls: in memory, in the user's file, and in temporary files.

Start at `retention`, which decides. `disk` keeps the user's file (`recording`) and the temporary
files (`spill`) within one cap. Both are archives of `tracefile`.
"""
