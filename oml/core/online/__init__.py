"""The online LogDet update, under the paper's rule or the `auto` rule."""

from oml.migrations.pickles import names_that_left

__getattr__ = names_that_left(__name__)
