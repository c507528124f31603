"""The one rule that gives a series its expected range, and what follows for a figure outside it."""
