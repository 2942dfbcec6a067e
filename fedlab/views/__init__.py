"""Records and IR as DOT, SVG, HTML and text. Nothing here needs an executor or a kernel."""
