"""Try a rule on the stored history, and save it."""

from healthlib.ui import backtest, frame

frame.show("Backtest", backtest.render)
