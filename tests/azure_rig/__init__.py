"""A stand-in for Azure, and a cluster whose nodes are its machines."""
