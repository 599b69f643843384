"""Commands from archive to archive, and import and export."""
