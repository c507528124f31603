"""The dashboard's first page. Start it with `healthlib dashboard` or `streamlit run app.py`."""

from healthlib.ui import frame, text

frame.show("Overview", lambda visit: text.line(", ".join(visit.config.tables)))
