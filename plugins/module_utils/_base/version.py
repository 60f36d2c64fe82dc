"""The collection's version, for hosts, which have no galaxy.yml."""

VERSION = "0.1.0"
