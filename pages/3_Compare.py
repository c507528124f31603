"""A source table against the target that is built from it."""

from healthlib.ui import compare, frame

frame.show("Compare", compare.render)
