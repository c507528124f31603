"""Judged tables as DataFrames, for charts and notebooks."""
