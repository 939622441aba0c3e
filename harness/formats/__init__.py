"""Tables and text as files and terminal output."""
