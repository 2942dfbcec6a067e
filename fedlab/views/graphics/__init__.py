"""`Picture`, and the Graphviz graphs and the charts that it is made from."""
