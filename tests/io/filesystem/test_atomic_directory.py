import os
from pathlib import Path

import pytest

from speechtools.errors import InputError
from speechtools.io.filesystem.atomic_directory import MANIFEST_NAME, create_atomic_directory


def write_directory(target, text, command="add-noise", **options):
    with create_atomic_directory(target, command, **options) as directory:
        (directory / "a.wav").write_text(text)


@pytest.fixture
def target(tmp_path):
    write_directory(tmp_path / "out", "first")
    return tmp_path / "out"


def assert_refused(target, message, **options):
    with pytest.raises(InputError, match=message):
        write_directory(target, "second", **options)
    assert (target / "a.wav").read_text() == "first"
    assert not list(target.parent.glob(".*.partial"))


def test_command_replaces_its_own_output(target):
    write_directory(target, "second")
    assert (target / "a.wav").read_text() == "second"
    assert list(target.parent.iterdir()) == [target]


def test_output_of_another_command_is_kept(target):
    assert_refused(target, "output of `add-noise`", command="denoise")
    (target / MANIFEST_NAME).write_text("\na.wav")  # as release 1.0.0 wrote it
    assert_refused(target, "unrecorded command")


def test_directory_with_an_input_is_kept(target):
    (link := target.parent / "link.wav").symlink_to(target / "a.wav")
    for source in target, target / "a.wav", link:
        assert_refused(target, "holds the input", inputs=[source])


def test_edited_or_added_file_is_kept(target):
    os.utime(target / "a.wav", (0, (target / MANIFEST_NAME).stat().st_mtime + 1))
    assert_refused(target, "changed since")
    (target / "link").symlink_to(target.parent)
    assert_refused(target, "'link', which would be lost")


def test_file_added_during_the_run_is_kept(target):
    with pytest.raises(InputError, match="'notes'"), create_atomic_directory(target, "add-noise"):
        (target / "notes").touch()
    assert (target / "notes").exists()


def test_interruption_between_the_renames_restores_the_old_output(target, monkeypatch):
    rename = Path.rename

    def rename_then_interrupt(path, destination):
        rename(path, destination)
        if path == target:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", rename_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_directory(target, "second")
    assert (target / "a.wav").read_text() == "first"
