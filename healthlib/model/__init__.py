"""The plain records that pass between measuring, storing, judging and telling."""
