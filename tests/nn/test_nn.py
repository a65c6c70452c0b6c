import numpy as np
import pytest
import torch
from graphs import dense_features, planted, tiny

from signa_scale.config import FeaturesConfig, load_config
from signa_scale.nn.model import Signa
from signa_scale.nn.scaling import FeatureScaler
from signa_scale.tensors.elementwise import dropout
from signa_scale.tensors.rows import feature_tensors, select_rows


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("scaling", ["none", "l1", "l2", "rms", "standard"])
def test_scaling_is_the_same_for_sparse_and_dense_rows(tmp_path, scaling, binary):
    graph = planted(tmp_path / "g", sparse_features=True)
    dense = dense_features(graph)
    x = (dense > 0).float() if binary else dense
    expected = {
        "none": x,
        "l1": x / x.sum(1, keepdim=True),
        "l2": x / x.norm(dim=1, keepdim=True),
        "rms": x / x.square().mean(0).sqrt(),
        "standard": (x - x.mean(0)) / x.std(0, correction=0),
    }[scaling].nan_to_num()
    nodes = torch.arange(graph.num_nodes)
    for features in (dense, feature_tensors(graph.features, graph.num_features)):
        scaler = FeatureScaler(graph.num_features, FeaturesConfig(binary=binary, scaling=scaling))
        scaler.fit(lambda x=features: (select_rows(x, rows) for rows in nodes.split(50)))
        torch.testing.assert_close(scaler(select_rows(features, nodes)).to_dense(), expected)


def test_robust_scaling_evens_out_offsets_heavy_tails_and_rare_flags(monkeypatch):
    monkeypatch.setattr("signa_scale.nn.scaling.CACHE_BLOCK", 500)
    noise = np.random.default_rng(0).standard_normal(1000)
    columns = [1e6 + noise, 1e-9 * noise, np.exp(4 * noise), noise > 2.5, 0 * noise]
    x = torch.tensor(np.stack(columns, 1)).float()
    scaler = FeatureScaler(5, FeaturesConfig(scaling="robust"))
    scaler.fit(lambda: x.split(300))
    scaled = scaler(x)
    typical = scaled[:, :3].abs().median(0).values
    assert ((typical > 0.2) & (typical < 2)).all()
    assert scaled.abs().max() < 25
    assert torch.equal(scaled[:, 3:], x[:, 3:])
    torch.testing.assert_close(scaler(x.requires_grad_()), scaled)


def test_standardising_copes_with_constant_and_offset_columns():
    noise = np.random.default_rng(0).standard_normal(1000)
    x = torch.tensor(np.stack([np.full(1000, 0.1), 1e6 + noise, 1e-9 * noise], 1)).float()
    scaler = FeatureScaler(3, FeaturesConfig(scaling="standard"))
    scaler.fit(lambda: x.split(300))
    torch.testing.assert_close(scaler(x).std(0), torch.tensor([0.0, 1, 1]), atol=0.01, rtol=0)


def test_dropped_sparse_values_are_removed_exactly(tmp_path):
    graph = planted(tmp_path / "g", sparse_features=True)
    x = select_rows(feature_tensors(graph.features, graph.num_features), torch.arange(211))
    dropped = x._replace(values=dropout(x.values, 0.5, None))
    assert 0 < len(dropped.without_zeros().values) < len(x.values)
    assert torch.equal(dropped.without_zeros().to_dense(), dropped.to_dense())


def test_the_paper_presets_have_the_authors_shapes():
    model = Signa(745, load_config("paper/photo"))
    shapes = [tuple(p.shape) for p in model.parameters() if p.ndim == 2]
    assert shapes == [(745, 2048), (2048, 1024), (1024, 256), (256, 1024)]
    assert model.encoder.slope.numel() == 1


def test_dropout_acts_only_in_training():
    encoder, x = Signa(5, tiny({"features.scaling": "none"})).encoder, torch.ones(4, 5)
    assert not torch.equal(encoder.train()(x), encoder(x))
    assert torch.equal(encoder.eval()(x), encoder(x))
    assert torch.equal(x, torch.ones(4, 5))
