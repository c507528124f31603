"""Telling: verdicts to incidents, incidents to messages, messages to Slack."""
