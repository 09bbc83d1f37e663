"""A shop's searches, as a tracker logs them and as pages that hold their own clicks."""

import json

import numpy as np


class Searches:
    def __init__(self, count, seed=0, apart=1.0):
        rng = np.random.default_rng(seed)
        kinds = rng.integers(5, size=500)
        vectors = np.c_[rng.normal(size=(5, 3))[kinds], rng.normal(size=(500, 5))]
        self.vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype("f4")
        self.ids = [f"i{row}" for row in range(500)]
        nearest = np.argsort(-self.vectors @ self.vectors[:200].T, axis=1)[:, :6]
        self.whole, self.pages, self.clicks = [], [], []
        for number, query in enumerate(rng.integers(200, 500, size=count).tolist()):
            shown, time = [self.ids[row] for row in nearest[query]], 1.9e9 + apart * number
            chances = np.where(kinds[nearest[query]] == kinds[query], 0.5, 0.03)
            clicked = np.flatnonzero(rng.random(6) < chances).tolist()
            page = {"x": self.ids[query], "shown": shown}
            self.whole.append(page | {"clicked": clicked})
            self.pages.append(page | {"page": f"p{number}", "time": time})
            self.clicks += [
                {"page": f"p{number}", "click": shown[at], "time": time + 3 + 15 * at}
                for at in clicked
            ]
        self.clicks.sort(key=lambda click: click["time"])
        self.log = sorted(self.pages + self.clicks, key=lambda record: record["time"])

    def save_vectors(self, folder):
        np.savez(folder / "vectors.npz", ids=self.ids, vectors=self.vectors)
        return str(folder / "vectors.npz")

    def vector_messages(self):
        pairs = zip(self.ids, self.vectors.tolist(), strict=True)
        return [(name.encode(), json.dumps(vector).encode()) for name, vector in pairs]


def messages(records):
    return [json.dumps(record).encode() for record in records]
