"""Records and IR as DOT, SVG, HTML and text. Nothing here needs an executor or a kernel.

Each folder uses only those below it in this list:

    trace.py    `Trace`, which users hold.
    explorer/   The page that steps through a call, as a widget or a report.
    reprs/      What a trace, a compilation or a context shows as a cell's result.
    pictures/   One folder or file for each picture.
    graphics/   `Picture`, and the graphs and charts that it is made from.
    analysis/   What several views read from a call's records. It draws nothing.

All of them share `words`, `type_text`, `theme` and `pages`. `export` saves a trace to a file.
"""
