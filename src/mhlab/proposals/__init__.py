"""The proposals. Each gives the loop a candidate and the log of its Hastings ratio."""
