"""The history in a BigQuery dataset."""
