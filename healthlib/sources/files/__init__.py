"""Files as a source."""

from healthlib.config.engines import Engine

ENGINE = Engine("file", "File", "duckdb", "FileSource", local=True, reads_date_format=True, modified="file")
