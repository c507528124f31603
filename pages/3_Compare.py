"""A source table against the target that is built from it."""

from healthlib.ui import frame
from healthlib.ui.pages import compare

frame.show("Compare", compare.render)
