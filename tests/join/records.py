"""Pages, clicks and impressions as batches, and closed pages as plain values."""

import numpy as np

from oml.core.ids import id_codes
from oml.events.batch import CLICK, IMPRESSION, PAGE, Batch
from oml.events.groups import objects
from oml.events.points import Points


def page(name, time, shown="abc", x="q", key=None):
    return PAGE, name, time, x, list(shown), False, -1, key


def click(name, time, item, key=None):
    return CLICK, name, time, "", [item], False, -1, key


def impression(name, time, item, position, clicked=False):
    return IMPRESSION, name, time, "q", [item], clicked, position, None


def batch_of(records):
    kind, names, time, x, others, chosen, position, key = zip(*records, strict=True)
    counts = [len(each) for each in others]
    return Batch.of(
        np.array(kind),
        Points.of_ids(x),
        Points.of_ids([item for each in others for item in each]),
        np.array(counts),
        time=np.array(time, float),
        page=id_codes(names),
        page_name=objects(names),
        key=objects(key),
        chosen=np.repeat(chosen, counts),
        position=np.repeat(position, counts).astype(np.int16),
    )


def plain(pages):
    """Each page's name and results, with a * after those that were clicked."""
    marked = [
        name + "*" * hit
        for name, hit in zip(pages.others.tolist(), pages.column("chosen").tolist(), strict=True)
    ]
    return [
        (name, "".join(marked[pages.starts[at] : pages.starts[at + 1]]))
        for at, name in enumerate(pages.column("page_name"))
    ]
