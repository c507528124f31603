"""Drafted checks, with their evidence."""

from healthlib.ui import frame, suggest

frame.show("Suggest", suggest.render)
