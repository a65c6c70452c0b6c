"""Runs exported encoders without signa_scale. Beside each file, FILE.inputs holds its cases."""

import sys

import onnxruntime
import torch

sys.modules["signa_scale"] = None  # Importing it now fails.


def load(file):
    if file.endswith(".pt2"):
        return torch.export.load(file).module()
    session = onnxruntime.InferenceSession(file)

    def encode(*inputs):
        feed = {name: t.numpy() for name, t in zip(["x", "edge_index"], inputs, strict=False)}
        return torch.from_numpy(session.run(["h"], feed)[0])

    return encode


for file in sys.argv[1:]:
    encode = load(file)
    torch.save([encode(*inputs) for inputs in torch.load(f"{file}.inputs")], f"{file}.outputs")
