"""Following live logs, so that each complete line is counted once.

follower   every log that the settings match, read in time order
log        one live path, and the files that have borne that name
own        botguard's own log, and when the operator's are read in its place
lineage    which file on disk is which, after rotations that nobody watched
cursor     the place reached in one file
folders    noticing new files
"""
