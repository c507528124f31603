"""When a table's rows come, and for how long they go on changing."""
