"""Files that survive a kill, and the format versions of what we write."""
