"""Rocks as landmarks: blobs in the view, matched one by one to the rocks of the map."""
