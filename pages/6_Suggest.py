"""Drafted checks, with their evidence."""

from healthlib.ui import frame
from healthlib.ui.pages import suggest

frame.show("Suggest", suggest.render)
