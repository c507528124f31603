"""What a look at the whole table finds."""
