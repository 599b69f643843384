"""Prints commands.md from the commands' own help. `make docs` runs it, and a test checks that the page is current."""

import click

from speechtools.cli.main import SECTIONS, program

print("# Commands\n\n`make docs` writes this page from each command's `--help`.\n")
print("| Job | Commands |\n|---|---|")
sections = {title: " ".join(modules.values()).split() for title, modules in SECTIONS.items()}
for title, names in sections.items():
    print(f"| {title} | {', '.join(f'[{name}](#{name})' for name in names)} |")
root = click.Context(program, info_name="speechtools", terminal_width=110)
for name in (name for names in sections.values() for name in names):
    command = program.get_command(root, name)
    print(f"\n## {name}\n\n```text\n{command.get_help(click.Context(command, root, name))}\n```")
