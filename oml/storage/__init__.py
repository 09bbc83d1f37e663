"""Where state is kept: stores, snapshots and dead letters."""
