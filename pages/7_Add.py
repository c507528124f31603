"""Start watching a table."""

from healthlib.ui import frame
from healthlib.ui.pages import welcome

frame.show("Add a table", welcome.render_add, without_tables=welcome.render_add)
