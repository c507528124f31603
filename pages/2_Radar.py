"""Tables' shapes on a day, over their healthy ones."""

from healthlib.ui import frame, radar

frame.show("Radar", radar.render)
