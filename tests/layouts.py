"""One small graph, written in each publisher's layout."""

import gzip
import io
import json
import zipfile

import numpy as np
from scipy import sparse

N = 12
EDGES = np.array([(0, 1), (1, 0), (1, 2), (3, 3), (4, 5), (6, 7), (8, 7), (9, 11)])
X = np.arange(N * 3, dtype=np.float64).reshape(N, 3) / 4
LABELS = np.arange(N) % 3
PARTS = {"train": np.arange(6), "valid": np.arange(6, 9), "test": np.arange(9, 12)}
ADJACENCY = sparse.csr_matrix((np.ones(len(EDGES)), EDGES.T), shape=(N, N))


def saved(save, *arguments, **keywords):
    buffer = io.BytesIO()
    save(buffer, *arguments, **keywords)
    return buffer.getvalue()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def as_json(value):
    return json.dumps(value, default=np.ndarray.tolist).encode()


def csv_gz(table, form="%d"):
    return gzip.compress(saved(np.savetxt, table, form, ","))


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def photo():
    arrays = {
        f"{prefix}_{part}": getattr(matrix, part)
        for prefix, matrix in (("adj", ADJACENCY), ("attr", sparse.csr_matrix(X)))
        for part in ("data", "indices", "indptr", "shape")
    }
    # The publisher's files hold pickled objects too, which must be left alone.
    extra = np.array({"note": "pickled"}, dtype=object)
    return {
        "amazon_electronics_photo.npz": saved(np.savez, **arrays, labels=LABELS, metadata=extra)
    }


def flickr():
    return {
        "adj_full.npz": saved(sparse.save_npz, ADJACENCY),
        "feats.npy": saved(np.save, X),
        "class_map.json": as_json({str(node): int(LABELS[node]) for node in reversed(range(N))}),
        "role.json": as_json(dict(zip(["tr", "va", "te"], PARTS.values(), strict=True))),
    }


def wikics():
    train, validation, test = (np.isin(np.arange(N), part) for part in PARTS.values())
    data = {"features": X, "labels": LABELS, "links": ADJACENCY.tolil().rows, "test_mask": test}
    masks = {"train_masks": [train, validation], "val_masks": [validation, train]}
    return {"data.json": as_json(data | masks)}


def ppi():
    files, graph_of = {}, np.repeat([1, 2, 3, 4], [4, 2, 3, 3])
    labels = np.eye(3)[LABELS]
    labels[4] = np.nan
    for part, nodes in PARTS.items():
        links = (EDGES[np.isin(EDGES[:, 0], nodes)] - nodes[0]).tolist()
        files[f"{part}_graph.json"] = as_json(
            {"links": [{"source": s, "target": t} for s, t in links]}
        )
        for name, array in (("feats", X), ("labels", labels), ("graph_id", graph_of)):
            files[f"{part}_{name}.npy"] = saved(np.save, array[nodes])
    return files


def ogb(root, binary=False):
    files = {f"split/time/{part}.csv.gz": csv_gz(nodes) for part, nodes in PARTS.items()}
    if binary:
        labels = np.where(np.arange(N) == 4, np.nan, LABELS)[:, None]
        files["raw/data.npz"] = saved(np.savez_compressed, edge_index=EDGES.T, node_feat=X)
        files["raw/node-label.npz"] = saved(np.savez_compressed, node_label=labels)
    else:
        files["raw/edge.csv.gz"] = csv_gz(EDGES)
        files["raw/node-feat.csv.gz"] = csv_gz(X, "%g")
        files["raw/node-label.csv.gz"] = csv_gz(LABELS)
    return {root + name: content for name, content in files.items()}
