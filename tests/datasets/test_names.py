import pytest

from cddmsl.datasets.names import PRESETS, ClassList, readable
from cddmsl.errors import InputError


def test_names_match_across_case_spacing_and_aliases():
    voc = ClassList(PRESETS["voc"])
    asked = [" Airplane", "Dining_Table", "potted plant", "motorcycle", "motor", "pedestrian", "couch", "TV", "rider"]
    assert [voc.index(name) for name in asked] == [0, 10, 15, 13, 13, 14, 17, 19, None]


def test_aliases_extend_the_table_in_either_direction():
    classes = ClassList(["pedestrian", "aeroplane"], {"person": "pedestrian", "Jet": "airplane", "man": "person"})
    assert [classes.index(name) for name in ("person", "man", "jet", "airplane")] == [0, 0, 1, 1]


def test_colliding_classes_are_refused_and_the_suggested_aliases_part_them():
    with pytest.raises(InputError, match="'pedestrian': 'pedestrian'"):
        ClassList(["person", "pedestrian"])
    assert (
        ClassList(["person", "pedestrian"], {"person": "person", "pedestrian": "pedestrian"}).index("pedestrian") == 1
    )


@pytest.mark.parametrize("names", ["car", [], ["car", " "], ["car", 3], ["car", "Car"]])
def test_a_malformed_list_is_refused(names):
    with pytest.raises(InputError, match="The classes"):
        ClassList(names)


def test_prompts_use_everyday_words():
    names = ["tvmonitor", "aeroplane", "pottedplant", "Fire_Hydrant"]
    assert list(map(readable, names)) == ["tv monitor", "airplane", "potted plant", "fire hydrant"]
