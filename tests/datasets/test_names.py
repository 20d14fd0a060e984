import pytest
from hypothesis import given
from hypothesis import strategies as st

from cddmsl.common.errors import InputError
from cddmsl.common.names import PRESETS, ClassList, readable


def test_names_match_across_case_spacing_and_aliases():
    voc = ClassList(PRESETS["voc"])
    asked = [" Airplane", "Dining_Table", "potted plant", "motorcycle", "motor", "pedestrian", "couch", "TV", "rider"]
    assert [voc.index(name) for name in asked] == [0, 10, 15, 13, 13, 14, 17, 19, None]


def test_aliases_extend_the_table_in_either_direction():
    classes = ClassList(["pedestrian", "aeroplane"], {"person": "pedestrian", "Jet": "airplane", "man": "person"})
    assert [classes.index(name) for name in ("person", "man", "jet", "airplane")] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("classes", "aliases", "declared", "labels"),
    [
        (["K", "k", "1_11", "11_1"], {}, ["11 1", "k", "1_11", "K"], [3, 1, 2, 0]),
        (["K"], {}, ["k", "K"], [None, 0]),
        (["K"], {}, ["k"], [0]),
        (["K"], {"k": None}, ["k"], [None]),
        (["K"], {"k": "K"}, ["k", "K"], [0, 0]),
        (["car"], {}, ["Car", "CAR"], [None, None]),
        (["car"], {"van": "car"}, ["Van", "Car"], [0, 0]),
        (["111"], {}, ["1_11"], [None]),
        (["person", "pedestrian"], {}, ["Pedestrian"], [1]),
        (["person"], {}, ["pedestrian", "Person"], [None, 0]),
        (["person"], {"pedestrian": "pedestrian"}, ["pedestrian"], [None]),
        (["motor", "pump"], {}, ["motorcycle", "rider"], [None, None]),
        (["motorcycle", "bicycle"], {}, ["motor", "bike"], [None, None]),
        (["motorbike", "bicycle"], {}, ["motor", "bike", "rider"], [0, 1, None]),
        (["motor", "bike", "rider"], {}, ["motorcycle", "bicycle"], [0, 1]),
    ],
)
def test_a_sets_classes_stay_apart(classes, aliases, declared, labels):
    assert ClassList(classes, aliases).match(declared) == labels


@given(st.lists(st.from_regex(r"[kK1][kK1_ ]{0,3}", fullmatch=True), min_size=1, max_size=6, unique=True))
def test_any_list_matches_itself_and_has_prompts_that_a_tokenizer_tells_apart(names):
    classes = ClassList(names)
    assert classes.match(names) == list(range(len(names)))
    assert ClassList(names[:1]).match(names) == [0] + [None] * (len(names) - 1)
    assert len({prompt.lower().replace(" ", "") for prompt in classes.prompts()}) == len(names)


def test_a_class_cannot_be_an_alias_of_another():
    with pytest.raises(InputError, match="'van'"):
        ClassList(["car", "van"], {"van": "car"})


@pytest.mark.parametrize("names", ["car", [], ["car", " "], ["car", 3], ["car", "car"]])
def test_a_malformed_list_is_refused(names):
    with pytest.raises(InputError, match="The classes"):
        ClassList(names)


def test_prompts_use_everyday_words():
    names = ["tvmonitor", "aeroplane", "pottedplant", "Fire_Hydrant"]
    assert list(map(readable, names)) == ["tv monitor", "airplane", "potted plant", "fire hydrant"]
    assert ClassList(["motor", "bike", "K", "k"]).prompts() == ["motor", "bike", "capital k", "lowercase k"]
