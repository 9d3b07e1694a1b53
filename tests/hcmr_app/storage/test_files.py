"""Full disks, and file systems that cannot lock."""

import errno
import os
import resource

import pytest

from hcmr_app import BadInput
from hcmr_app.storage.files import write_whole
from hcmr_app.storage.lock import locked


def test_generate_on_a_full_disk_names_the_file_and_keeps_the_old_one(run_hcmr, write, tmp_path):
    path = write("records.txt", "old")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    ended = run_hcmr("generate", path, "--megabytes=0.1", "--overwrite", preexec_fn=limit)
    assert ended.returncode == 1
    assert f"Cannot write {path}: File too large" in ended.stderr
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_links_and_pipes_are_written_through(write, tmp_path):
    (link := tmp_path / "link").symlink_to(path := write("file", "old"))
    write_whole(link, "new")
    assert (link.is_symlink(), path.read_text()) == (True, "new")
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_whole(pipe, b"through")
        assert reader.read() == b"through"


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_still_keeps_others_out(tmp_path, monkeypatch, code):
    def flock(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", flock)
    with locked(out := tmp_path / "out"), pytest.raises(BadInput, match="Another command"):
        locked(out).__enter__()
    assert not out.exists()
