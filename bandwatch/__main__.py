"""`python -m bandwatch` is the `bandwatch` command."""

from bandwatch.cli.main import main

main()
