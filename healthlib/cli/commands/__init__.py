"""A file for each command, with a function of the same name. They import the library only when they run."""
