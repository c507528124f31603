"""Open and past incidents, and mutes."""

from healthlib.ui import frame, incidents

frame.show("Incidents", incidents.render)
