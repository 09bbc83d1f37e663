"""The `auto` rule, with a file for each mechanism. `rule` puts them in order.

The constants were fitted together, on planted and real streams. `tools/bench/ablation.py` shows
what each mechanism earns.
"""
