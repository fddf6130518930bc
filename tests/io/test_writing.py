import os

import pytest

from jaxanneal.io.writing import write_atomically


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    def fail(_):
        raise OSError("disk full")

    (tmp_path / "file").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="disk full"):
        write_atomically(tmp_path / "file", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_links_and_permissions_survive(tmp_path):
    file, link = tmp_path / "file", tmp_path / "link"
    file.touch(0o600)
    link.symlink_to(file)
    write_atomically(link, b"new")
    assert (file.read_bytes(), file.stat().st_mode & 0o777, link.is_symlink()) == (b"new", 0o600, True)


def test_nothing_else_in_the_folder_is_touched(tmp_path):
    kept = [tmp_path / ".jaxanneal-settings/run1/notes", tmp_path / ".jaxanneal-0123456789abcdef.tmp"]
    for path in kept:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    write_atomically(tmp_path / "file", b"new")
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == {*kept, tmp_path / "file"}


def test_a_read_only_file_is_refused_even_for_the_superuser(tmp_path):
    (file := tmp_path / "file").write_bytes(b"old")
    file.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        write_atomically(file, b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
