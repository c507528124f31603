"""Try a rule on the stored history, and save it."""

from healthlib.ui import frame
from healthlib.ui.pages import backtest

frame.show("Backtest", backtest.render)
