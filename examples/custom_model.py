"""Train a GraphSAGE of your own with SIGNA's sampler and loss."""

import torch
from torch_geometric.data import Data
from torch_geometric.nn import MLP, GraphSAGE
from torch_geometric.utils import stochastic_blockmodel_graph

import signa_scale as signa

torch.manual_seed(0)
community = torch.arange(4).repeat_interleave(250)
edge_index = stochastic_blockmodel_graph([250] * 4, 0.002 + 0.03 * torch.eye(4))
data = Data(x=torch.randn(1000, 32) + torch.eye(4, 32)[community], edge_index=edge_index)

encoder = GraphSAGE(32, 128, num_layers=2, dropout=0.3)
projector = MLP([128, 64, 64], act="elu", norm=None)
optimizer = torch.optim.Adam([*encoder.parameters(), *projector.parameters()], lr=0.005)
# GraphSAGE has a weight of its own for the node itself, so it needs no self-loops.
loader = signa.ContrastiveLoader(data, batch_size=256, fanout=[10, 10], self_loops=False)

for epoch in range(10):
    for batch in loader:
        z = projector(encoder(batch.x, batch.edge_index)[: batch.batch_size])
        loss = signa.norm_jsd(z, batch.pairs)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch}: loss {loss.item():.3f}")

embeddings = encoder.eval()(data.x, data.edge_index).detach()
for name, rows in [("features", data.x), ("embeddings", embeddings)]:
    nearest = torch.cdist(rows, rows).fill_diagonal_(torch.inf).argmin(1)
    agreement = (community[nearest] == community).float().mean()
    print(f"{name}: {agreement:.0%} of nodes are nearest to one of their own community")
