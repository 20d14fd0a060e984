import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cddmsl.common.errors import InputError
from cddmsl.common.output_folder import OutputFolder
from cddmsl.datasets.images import list_images


def write(folder, name, text):
    with folder.writing(Path(name)) as partial:
        partial.write_text(text)
    return folder.path / name


def test_own_files_are_replaced_until_the_user_changes_them(tmp_path):
    folder = OutputFolder(tmp_path)
    write(folder, "a/b.txt", "1")
    write(folder, "a/b.txt", "22")
    write(OutputFolder(tmp_path), "a/b.txt", "333").write_text("mine")
    with pytest.raises(InputError, match=r"b\.txt"):
        write(OutputFolder(tmp_path), "a/b.txt", "55555")
    assert [file.read_text() for file in (tmp_path / "a").iterdir()] == ["mine"]


def test_the_lock_lets_its_holder_in_again_and_nobody_else(tmp_path):
    def enter():
        with OutputFolder(tmp_path, lock=".job.lock").locked("busy"):
            return True

    with ThreadPoolExecutor(1) as other:
        with OutputFolder(tmp_path, lock=".job.lock").locked():
            assert enter()
            assert str(other.submit(enter).exception()) == "busy"
        assert other.submit(enter).result()


def test_twins_are_left_out_only_where_their_photos_are_listed_too(tmp_path):
    photo = write(OutputFolder(tmp_path), "a.jpg", "photo")
    out = OutputFolder(tmp_path / "twins/night", "stylize")
    twin = write(out, "a.jpg", "twin")
    (out.path / "twins.json").write_text(json.dumps({"mirrors": "../.."}))
    assert list_images(tmp_path) == [photo]
    assert list_images(out.path) == list_images(out.path.parent) == [twin]
