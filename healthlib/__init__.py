"""Can I trust this table today?"""
