"""The files of a results folder: their formats, atomic writes and locks."""
