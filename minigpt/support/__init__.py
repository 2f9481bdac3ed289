"""What every layer leans on: the command line, the terminal, files and random streams."""
