"""A made-up table with categories and gaps, in the forms that Python's users hold it in."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

FORMS = {
    "pandas": lambda frame: frame,
    "polars": lambda frame: pl.from_arrow(pa.Table.from_pandas(frame, preserve_index=False)),
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}


def gardens(count, seed=0):
    """The soil and the rain decide the crop. The other columns are noise, an id and a date."""
    rng = np.random.default_rng(seed)
    soil, rain = rng.choice(["clay", "loam", "sand"], count), rng.uniform(200, 1000, count)
    frame = pd.DataFrame(
        {
            "rain": rain,
            "soil": soil,
            "slope": np.where(rng.random(count) < 0.1, np.nan, rng.normal(5, 2, count)),
            "fence": np.where(rng.random(count) < 0.1, None, rng.choice(["oak", "wire"], count)),
            "plot_id": np.arange(count),
            "sown": pd.Timestamp("2030-01-01") + pd.to_timedelta(np.arange(count), "D"),
        }
    )
    return frame, np.where(soil == "sand", "rye", np.where(rain > 600, "rice", "wheat"))


def as_dicts(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")
