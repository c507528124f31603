"""The dashboard's first page. Start it with `healthlib dashboard` or `streamlit run app.py`."""

from healthlib.ui import frame
from healthlib.ui.pages import overview, welcome

frame.show("Overview", overview.render, without_tables=welcome.render)
