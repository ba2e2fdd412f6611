"""A command that fails while it writes leaves the earlier file whole."""

import errno
import os

import pytest

from svm_qp.cli import main, predict


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("u,kind\n1,no\n2,no\n8,yes\n9,yes\n")
    assert main(["fit", "a.csv", "-o", "model"]) == 0
    (tmp_path / "out").write_text("earlier")
    return ["predict", "model", "a.csv", "-o", "out"]


@pytest.mark.parametrize("words", ["predict model a.csv", "predict model a.csv --json", "fit a.csv"])
def test_a_full_disk(command, tmp_path, monkeypatch, capsys, words):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    assert main([*words.split(), "-o", "out"]) == 2
    assert "No space left on device: 'out'" in capsys.readouterr().err
    assert (tmp_path / "out").read_text() == "earlier"
    assert sorted(os.listdir()) == ["a.csv", "model", "out"]


def test_an_interruption(command, tmp_path, monkeypatch):
    def interrupt(label):
        raise KeyboardInterrupt

    monkeypatch.setattr(predict, "printable", interrupt)
    assert main(command) == 130
    assert (tmp_path / "out").read_text() == "earlier"


def test_a_link_stays_a_link_and_a_device_is_written_to(command, tmp_path):
    (tmp_path / "link").symlink_to("out")
    assert main([*command[:-1], "link"]) == 0
    assert (tmp_path / "link").is_symlink() and (tmp_path / "out").read_text() == "no\nno\nyes\nyes\n"
    assert main([*command[:-1], os.devnull]) == 0
