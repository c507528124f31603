"""The use cases. Commands, pages and the Python API are thin fronts over these."""
