"""The encoders, losses and evaluation tasks, by the names that settings and commands use.

To add one, write its file and add its line here; docs/development.md has an example. The tables
hold import paths and not the objects, so that settings can be checked without loading torch.
"""

import pkgutil
from typing import Any

ENCODERS = {
    "mlp": "signa_scale.nn.encoder:Encoder",
    "gconv": "signa_scale.nn.gconv:GConvEncoder",
}

LOSSES = {
    "norm_jsd": "signa_scale.nn.losses.norm_jsd:norm_jsd",
    "jsd": "signa_scale.nn.losses.jsd:jsd",
    "infonce": "signa_scale.nn.losses.info_nce:info_nce",
}

TASKS = {
    "probe": "signa_scale.evaluation.tasks.probes:EncoderProbe",
    "baseline": "signa_scale.evaluation.tasks.baseline:Baseline",
    "blended": "signa_scale.evaluation.tasks.probes:BlendProbe",
    "raw": "signa_scale.evaluation.tasks.probes:RawFeatureProbe",
    "clustering": "signa_scale.evaluation.tasks.clustering:Clustering",
    "links": "signa_scale.evaluation.tasks.links:Links",
}


def load(table: dict[str, str], name: str) -> Any:
    return pkgutil.resolve_name(table[name])
