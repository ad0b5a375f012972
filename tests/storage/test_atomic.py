import errno
from pathlib import Path

import pytest

import riemdask as rd
from riemdask.storage.atomic import write_bytes


def test_a_folder_without_permission_is_named_with_the_output(tmp_path, monkeypatch):
    def refuse(*_, **__):  # Root may write anywhere, whatever the mode.
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(Path, "mkdir", refuse)
    with pytest.raises(rd.InputError, match=r"crops\.tif: no permission to write in .*maps\. "):
        write_bytes(tmp_path / "maps" / "crops.tif", b"", overwrite=False)
