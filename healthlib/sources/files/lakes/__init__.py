"""Table formats, whose log says which Parquet files make the table and how they are to be read."""

from datetime import UTC, datetime


def moment_of(milliseconds: int) -> datetime:
    """Their logs count time in these, since 1970."""
    return datetime.fromtimestamp(milliseconds / 1000, UTC)
