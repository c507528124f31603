"""Start watching a table."""

from healthlib.ui import frame, welcome

frame.show("Add a table", welcome.render_add, without_tables=welcome.render_add)
