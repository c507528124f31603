"""One table: its findings, columns and history."""

from healthlib.ui import frame, table

frame.show("Table", table.render)
