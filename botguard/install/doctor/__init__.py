"""`botguard doctor`: one module for each thing examined. Nothing here changes the host."""
