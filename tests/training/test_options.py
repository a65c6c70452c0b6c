"""Ablations, validation during training, and TensorBoard."""

import pytest
import torch
from graphs import logged, same_weights, tiny

import signa_scale as signa
from signa_scale.config import presets
from signa_scale.nn.model import Signa
from signa_scale.training.settings import choose_config


def test_each_ablation_changes_training_and_keeps_the_data_sets_recipe(graph, tmp_path):
    ablations = sorted(name for name in presets() if name.startswith("ablation/"))
    runs = [signa.train(graph, tmp_path / name, [tiny(), name]) for name in ablations]
    assert len({run.state().loss for run in runs}) == len(ablations) == 8
    demo = signa.import_graph(dataset="demo")
    changes = choose_config(demo, None, {}, None).differences(
        choose_config(demo, "ablation/jsd", {}, None)
    )
    assert changes == {"loss.estimator": ("norm_jsd", "jsd")}


def test_feature_masking_hides_whole_columns():
    encoder = Signa(
        50, tiny({"model.noise": "feature_masking", "features.scaling": "none"})
    ).encoder
    x = torch.ones(6, 50, requires_grad=True)
    with encoder.seeded_dropout(0):
        hidden = torch.autograd.grad(encoder(x).sin().sum(), x)[0] == 0
    assert (hidden == hidden[0]).all()
    assert 10 < hidden[0].sum() < 30


def test_validation_keeps_the_best_checkpoint_and_does_not_disturb_training(graph, tmp_path):
    config = tiny({"train.steps": 22, "train.lr": 0.2})
    run = signa.train(graph, tmp_path / "run", config, {"train.validate_every": 3})
    assert same_weights(run, signa.train(graph, tmp_path / "plain", config))
    checks = {
        line["step"]: line[key] for line in logged(run) if (key := "validation_micro_f1") in line
    }
    assert list(checks) == [3, 6, 9, 12, 15, 18, 21, 22]
    best, probe = max(checks, key=checks.get), signa.evaluate(run)["probe"]
    assert best < 22
    assert probe["checkpoint"] == {"file": "best.safetensors", "step": best}
    assert probe["validation_micro_f1"] == pytest.approx(checks[best])


def test_tensorboard_gets_every_loss(graph, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = signa.train(graph, tmp_path / "run", tiny({"train.tensorboard": True}))
    events = EventAccumulator(str(run.tensorboard_folder)).Reload().Scalars("loss")
    assert [event.value for event in events] == pytest.approx(
        [line["loss"] for line in logged(run)]
    )
