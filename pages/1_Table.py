"""One table: its findings, columns and history."""

from healthlib.ui import frame
from healthlib.ui.pages import table

frame.show("Table", table.render)
