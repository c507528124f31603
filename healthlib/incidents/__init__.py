"""From verdicts to incidents."""
