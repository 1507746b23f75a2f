"""The `turnlog` command."""

from turnlog.cli.commands import main as main
