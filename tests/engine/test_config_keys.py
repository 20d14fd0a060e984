import pytest
from mmengine import Config

import tiny
from cddmsl.common.errors import InputError
from cddmsl.experiment.config_keys import check_keys
from cddmsl.experiment.settings import read_config, resolve_config

OWL = tiny.ROOT / "configs/cddmsl_plus_owlvit_photo_art_weather.py"
RESNET = tiny.ROOT / "configs/cddmsl_plus_photo_art_weather.py"


def leaves(value, path=""):
    entries = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in entries:
        if isinstance(key, str):
            yield value, key, f"{path}{key}"
        yield from leaves(item, f"{path}{key}.")


@pytest.mark.parametrize(
    ("config", "key", "meant"),
    [
        (OWL, "teacher.checkpont", "checkpoint"),
        (OWL, "model.test_cfg.max_per_image", "max_per_img"),
        (OWL, "model.backbone.trained_layer", "trained_layers"),
        (OWL, "score_strat", "score_start"),
        (OWL, "train_dataloader.dataset.tought", "taught"),
        (RESNET, "model.train_cfg.rcnn.sampler.pos_fracton", "pos_fraction"),
        (RESNET, "default_hooks.checkpont.interval", "checkpoint"),
        (RESNET, "train_cfg.max_iter", "max_iters"),
        (tiny.CITY, "mapper.train_cfg.max_iter", "max_iters"),
        (tiny.CITY, "model.objectives.contrastiv.temperature", "contrastive"),
    ],
)
def test_a_misspelt_key_is_refused_with_the_one_that_was_meant(config, key, meant, data, tmp_path, capsys):
    assert tiny.command("train", config, "--work-dir", tmp_path, options={key: 1}) == 1
    assert repr(meant) in capsys.readouterr().err
    assert not list(tmp_path.glob("*.pth"))


@pytest.mark.parametrize("config", [OWL, tiny.CITY])
def test_no_setting_of_a_shipped_config_can_be_misspelt_unnoticed(config):
    settings = read_config(config).to_dict()
    unnoticed = []
    for section, key, path in list(leaves(settings)):
        # Sets are checked by their readers, and the other names are the user's own.
        if any(own in path for own in ("benchmark.", "labelled.", "taught.", "domains.", "validation.", "sources.")):
            continue
        section[f"{key}x"] = 1
        try:
            check_keys(Config(settings, cfg_text=" "))
            unnoticed.append(path)
        except InputError:
            pass
        del section[f"{key}x"]
    assert [
        path for path in unnoticed if not path.startswith(("optim_wrapper.paramwise_cfg.custom", "env_cfg.", "_"))
    ] == []


@pytest.mark.parametrize(
    ("config", "options", "named"),
    [
        (OWL, {"train_dataloader.dataset.unlabelled.night.images.path": "night"}, "taught"),
        (RESNET, {"input_size": 640}, "pipeline"),
        (OWL, {"teacher.options.train_cfg.max_iters": 5}, "teacher.config"),
    ],
)
def test_a_key_that_this_run_would_ignore_is_refused(config, options, named):
    with pytest.raises(InputError, match=named):
        resolve_config(read_config(config, options))


def test_a_config_may_have_variables_but_no_name_that_it_never_reads(tmp_path):
    text = f'_base_ = "{RESNET}"\nnames = ["car"]  # Unlike max_iters\nmodel = dict(classes=names)\n'
    (tmp_path / "good.py").write_text(text)
    (tmp_path / "bad.py").write_text(text + "max_iters = 5\n")
    check_keys(read_config(tmp_path / "good.py"))
    with pytest.raises(InputError, match="max_iters"):
        check_keys(read_config(tmp_path / "bad.py"))
