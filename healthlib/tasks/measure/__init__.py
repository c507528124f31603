"""Plan what to read of a table, and read it. Nothing here judges, or touches the history."""
