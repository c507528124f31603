"""Judge a batch before it is published."""
