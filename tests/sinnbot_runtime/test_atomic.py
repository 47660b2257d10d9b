import os

import pytest

from sinnbot_runtime.atomic import replacing


@pytest.fixture
def target(tmp_path):
    (tmp_path / "folder").mkdir()
    path = tmp_path / "folder" / "file"
    path.write_text("old")
    return path


def hold_open(monkeypatch, seconds):
    """Refuse to replace a file, as Windows does while another program has it open, until that much has been slept."""
    slept, replace = [], os.replace

    def refusing(source, destination):
        if sum(slept) < seconds:
            raise PermissionError(13, "Access is denied")
        replace(source, destination)

    monkeypatch.setattr("time.sleep", slept.append)
    monkeypatch.setattr("os.replace", refusing)


def test_a_file_that_is_open_for_a_moment_is_replaced(target, monkeypatch):
    hold_open(monkeypatch, seconds=1)
    with replacing(target) as draft:
        draft.write_text("new")
    assert [each.read_text() for each in target.parent.iterdir()] == ["new"]


def test_a_file_that_stays_open_is_left_as_it_was(target, monkeypatch):
    hold_open(monkeypatch, seconds=60)
    with pytest.raises(PermissionError), replacing(target) as draft:
        draft.write_text("new")
    assert [each.read_text() for each in target.parent.iterdir()] == ["old"]
