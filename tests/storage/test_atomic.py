import os

import pytest

from pylod.storage.atomic import atomic_file, atomic_folder


def contents(folder):
    """Everything under `folder`, hidden entries included; a folder's content is None."""
    return {
        path.relative_to(folder).as_posix(): path.read_text() if path.is_file() else None
        for path in folder.rglob("*")
    }


def write_folder(path, files, error=None, **options):
    with atomic_folder(path, **options) as draft:
        for name, text in files.items():
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_text(text)
        if error:
            raise error


def write_file(path, text, error=None, **options):
    with atomic_file(path, **options) as draft:
        draft.write_text(text)
        if error:
            raise error


def test_a_file_arrives_whole_or_not_at_all(tmp_path):
    write_file(tmp_path / "a" / "x", "old")
    for path in tmp_path / "a" / "x", tmp_path / "b" / "c" / "x":
        with pytest.raises(KeyboardInterrupt):
            write_file(path, "new", KeyboardInterrupt)
    assert contents(tmp_path) == {"a": None, "a/x": "old"}


def test_a_replaced_file_keeps_its_permissions_and_its_link(tmp_path):
    write_file(tmp_path / "x", "old")
    (tmp_path / "x").chmod(0o640)
    (tmp_path / "link").symlink_to("x")
    write_file(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "x").read_text() == "new"
    assert (tmp_path / "x").stat().st_mode & 0o777 == 0o640


def test_a_folder_keeps_the_other_files(tmp_path):
    write_folder(tmp_path / "out", {"mine": "1", "a": "old"})
    write_folder(tmp_path / "out", {"a": "new", "sub/b": "new"})
    assert contents(tmp_path / "out") == {"mine": "1", "a": "new", "sub": None, "sub/b": "new"}


def test_a_failed_block_leaves_no_folder(tmp_path):
    with pytest.raises(RuntimeError):
        write_folder(tmp_path / "deep" / "out", {"a": "new"}, RuntimeError)
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("failing_move", range(5))
def test_a_failure_among_the_moves_restores_the_folder(tmp_path, monkeypatch, failing_move):
    write_folder(tmp_path, {"a": "old", "z": "old"})
    calls, replace = iter(range(100)), os.replace

    def flaky_replace(source, target):
        if next(calls) == failing_move:
            raise OSError("disk full")
        replace(source, target)

    monkeypatch.setattr(os, "replace", flaky_replace)
    with pytest.raises(OSError, match="disk full"):
        write_folder(tmp_path, {"a": "new", "sub/b": "new", "z": "new"})
    assert contents(tmp_path) == {"a": "old", "z": "old"}


def test_an_input_is_never_replaced_under_any_of_its_names(tmp_path):
    source = tmp_path / "data"
    source.write_text("precious")
    (tmp_path / "link").symlink_to(source)
    for name in "data", "link":
        with pytest.raises(ValueError, match="overwrite an input"):
            write_file(tmp_path / name, "new", inputs=[source])
        with pytest.raises(ValueError, match="overwrite an input"):
            write_folder(tmp_path, {"a": "new", name: "new"}, inputs=[source])
        with pytest.raises(ValueError, match="overwrite an input"):
            write_folder(tmp_path, {}, RuntimeError("not reached"), inputs=[source], names=[name])
    assert contents(tmp_path) == {"data": "precious", "link": "precious"}


def test_a_target_of_the_wrong_kind_is_refused(tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(IsADirectoryError, match="is a folder"):
        write_file(tmp_path, "new")
    with pytest.raises(NotADirectoryError, match="is a file"):
        write_folder(tmp_path / "file", {"a": "new"})
    with pytest.raises(OSError, match="cannot write"):
        write_file(tmp_path / "file" / "below", "new")
    assert contents(tmp_path) == {"file": "mine"}
