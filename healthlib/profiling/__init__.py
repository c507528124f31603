"""Measuring: the plan of queries, their SQL, and the profiler that runs them."""
