"""From a finding to its rows."""
