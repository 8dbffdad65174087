"""The tables, the figures and the report of a study. The workflow calls `steps`."""
