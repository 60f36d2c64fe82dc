"""A sandbox's log on disk: its lines, their rotation, its history and its index.

The gate installs this package alone, as the service that keeps its logs. So it imports nothing from outside itself.
"""
