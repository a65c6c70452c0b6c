import pytest

import signa_scale as signa
from signa_scale import Config, SignaError
from signa_scale.config import is_whole_recipe, load_config, parse_assignments, presets
from signa_scale.importing.catalog import DATASETS
from signa_scale.training.settings import choose_config

TABLE_9 = {
    "wikics": (0.4, "mlp", "prelu", 1024, 256, 0.3, 1e-3, 1500),
    "photo": (0.4, "mlp", "prelu", 1024, 256, 0.4, 1e-3, 1000),
    "computers": (0.3, "mlp", "prelu", 1024, 256, 0.8, 1e-3, 3000),
    "cs": (0.7, "mlp", "prelu", 1024, 512, 0.95, 1e-4, 1500),
    "physics": (0.55, "mlp", "prelu", 1024, 1024, 0.8, 5e-4, 500),
    "flickr": (0.1, "gconv", "rrelu", 1024, 512, 0.7, 5e-4, 50),
    "ppi": (0.4, "gconv", "relu", 2048, 1024, 0.5, 1e-3, 1500),
}


@pytest.mark.parametrize("name", TABLE_9)
def test_the_paper_presets_are_table_9(name):
    config = load_config(f"paper/{name}")
    model, train = config.model, config.train
    assert TABLE_9[name] == (
        *(model.dropout, model.encoder, model.activation, model.dim, model.projector_hidden),
        *(config.sampler.mask_rate, train.lr, train.steps or train.epochs),
    )


def test_every_data_set_has_a_preset_that_survives_saving(tmp_path):
    assert set(DATASETS) <= set(presets())
    for name in presets():
        (tmp_path / "saved.yaml").write_text(load_config(name).to_yaml())
        assert load_config(tmp_path / "saved.yaml") == load_config(name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_applies_over_defaults_and_set_over_the_file(tmp_path, encoding):
    text = "model:\r\ntrain:\r\n  lr: 1e-3\r\n  steps: 5\r\n  seed: 4\r\n"
    (tmp_path / "my.yaml").write_text(text, encoding)
    config = load_config(tmp_path / "my.yaml").updated(parse_assignments(["train.epochs=2"]))
    assert (config.train.lr, config.train.seed, config.model) == (0.001, 4, Config().model)
    assert (config.train.steps, config.train.epochs) == (None, 2)


@pytest.mark.parametrize(
    ("text", "fanout"),
    [("10,5", (10, 5)), ("[10, 5]", (10, 5)), ("7", (7, 7)), ("-1,-1", (-1, -1))],
)
def test_fanout_can_be_written_in_the_usual_ways(text, fanout):
    assert Config().updated(parse_assignments([f"sampler.fanout={text}"])).sampler.fanout == fanout


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        ("model.dims=4", "unknown setting model.dims. Did you mean model.dim"),
        ("batch_size=4", "Did you mean train.batch_size"),
        ("model=4", "unknown setting model"),
        ("model.dim=0", "model.dim cannot be 0"),
        ("model.dim=wide", "model.dim cannot be 'wide'"),
        ("model.encoder=gat", "mlp or gconv"),
        ("train.lr=.nan", "train.lr cannot be nan"),
        ("train.device=gpu", "use auto, cpu, cuda"),
        ("sampler.fanout=1,2,3", "two numbers"),
        ("sampler.fanout=0,5", "at least 1"),
        ("train.steps=1 train.epochs=1", "not both"),
        ("model.dim", "key=value"),
        ("model.dim=[", "not valid YAML"),
    ],
)
def test_a_mistake_is_named(assignments, message):
    with pytest.raises(SignaError, match=message):
        Config().updated(parse_assignments(assignments.split()))


def test_an_unknown_preset_suggests_the_nearest():
    with pytest.raises(SignaError, match="Did you mean paper/photo"):
        load_config("paper/foto")


@pytest.mark.parametrize("dataset", [None, "demo"])
@pytest.mark.parametrize("text", ["train: {lr: 0.1}", "base: ablation/none\ntrain.lr: 0.1"])
def test_a_partial_file_changes_only_what_it_names(graph, tmp_path, dataset, text):
    graph = signa.import_graph(dataset=dataset) if dataset else graph
    (tmp_path / "my.yaml").write_text(text)
    usual, changed = (choose_config(graph, file, {}, None) for file in (None, tmp_path / "my.yaml"))
    assert usual.differences(changed) == {"train.lr": (usual.train.lr, 0.1)}


def test_a_whole_recipe_owes_nothing_to_the_graph(graph, tmp_path):
    paper = load_config("paper/photo").updated({"train.inductive": False})
    files = {"based": "base: paper/photo", "saved": paper.to_yaml(), "plain": "base: defaults"}
    files["copy"] = presets()["paper/photo"].read_text() + "# My own copy."
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    for recipe in ["paper/photo", *(tmp_path / name for name in ("based", "saved", "copy"))]:
        assert choose_config(graph, recipe, {}, None) == paper
    assert choose_config(graph, tmp_path / "plain", {}, None).model == Config().model


def test_every_preset_but_the_ablations_is_a_whole_recipe():
    assert all(is_whole_recipe(name) != name.startswith("ablation/") for name in presets())
