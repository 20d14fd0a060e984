from cddmsl.datasets.leaks import shared_images
from layouts import write


def test_only_equal_content_is_shared_whatever_the_name(tmp_path):
    start = "x" * 20_000
    training = [write(tmp_path / f"train/{name}", start + name) for name in "abc"]
    testing = [write(tmp_path / "test/a", start + "z"), write(tmp_path / "test/copy", start + "b"), training[2]]
    assert shared_images(iter(training), iter(testing)) == [(training[1], testing[1]), (training[2], training[2])]


def test_files_of_different_sizes_are_not_opened(tmp_path, monkeypatch):
    training, testing = write(tmp_path / "a", "1"), write(tmp_path / "b", "22")
    monkeypatch.setattr(type(tmp_path), "open", None)
    assert shared_images([training], [testing]) == []
