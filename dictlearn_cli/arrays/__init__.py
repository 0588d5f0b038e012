"""Patches, colours, tiles and measures: arithmetic on arrays that several layers share."""
