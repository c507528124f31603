"""Profile tables into the history: have them measured, and compare what comes back with what is stored."""
