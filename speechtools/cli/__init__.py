"""The command line: parse, call one workflow, report. Workflows are imported inside the commands."""
