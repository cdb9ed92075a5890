"""One module per command, named after it, each with a Typer `app`.

`--help` imports them all, so what needs an extra is imported inside the command.
"""
