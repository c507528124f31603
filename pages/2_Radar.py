"""Tables' shapes on a day, over their healthy ones."""

from healthlib.ui import frame
from healthlib.ui.pages import radar

frame.show("Radar", radar.render)
