"""A table of penguins' kind: measurements in mixed units, text, an id and empty cells."""

import numpy as np
import pandas as pd

_SPECIES = {  # bill length and depth, flipper, mass; then the chance of each island
    "Adelie": ([39, 18.3, 190, 3700], [0.3, 0.35, 0.35]),
    "Chinstrap": ([45, 18.4, 194, 3730], [0.1, 0.9, 0]),
    "Gentoo": ([45, 17.0, 202, 4300], [0.9, 0.1, 0]),
}
_MEASURES = ["Bill Length (mm)", "bill_depth_mm", "flipper_mm", "body_mass_g"]


def birds(count, seed):
    """A bird's size moves all its measurements together. Sex, year and weather say nothing."""
    rng = np.random.default_rng(seed)
    species = rng.choice(list(_SPECIES), count)
    means = np.array([_SPECIES[name][0] for name in species])
    size = rng.normal(size=(count, 1)) + 0.45 * rng.normal(size=(count, 4))
    table = pd.DataFrame((means + size * [3, 1.1, 6, 450]).round(1), columns=_MEASURES)
    table.insert(0, "bird_id", [f"N{seed}-{number}" for number in range(count)])
    islands = ["Biscoe", "Dream", "Torgersen"]
    table["island"] = [rng.choice(islands, p=_SPECIES[name][1]) for name in species]
    table["sex"] = rng.choice(["female", "male"], count)
    table["weather"] = rng.choice(["sun", "snow", "fog", "wind"], count)
    table["nesting"] = rng.random(count) < 0.5
    table["year"] = rng.integers(2007, 2010, count)
    for name in [*_MEASURES, "sex"]:
        table[name] = table[name].mask(rng.random(count) < 0.03)
    return table.assign(species=species)
