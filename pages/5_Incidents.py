"""Open and past incidents, and mutes."""

from healthlib.ui import frame
from healthlib.ui.pages import incidents

frame.show("Incidents", incidents.render)
