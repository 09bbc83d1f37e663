"""Algorithm 2's step c = 2η(p − d), which adds c·uuᵀ to A⁻¹, and a guard for its domain."""

from typing import Any

from oml.core.native.products import DEPTH
from oml.core.native.simd import kernel
from oml.core.online.ceiling import MAX_PUSH, MAX_ROOM

ETA_0 = 0.125  # the paper's 1/8
SOON, SOON_PER_FEATURE = 256, 8  # events from a held step to the next check


@kernel
def step(s: Any, error: float, p: float, q: float, norm: float, stretch: float) -> float:
    """Algorithm 2: η = η₀, or at most 1 / (2(d − p)·uᵀ(I + B)u) when d > p; then the guard.

    p = uᵀAu, q = uᵀBu, norm = ‖u‖² and stretch = ‖Bu‖². A step adds |c|·stretch / (1 + cq) to the
    trace of B, and Algorithm 2 lets that overflow near the ceiling.
    """
    eta = ETA_0
    if error < 0 and -2 * error * (norm + q) * ETA_0 > 1:
        eta = -1 / (2 * error * (norm + q))
        s.capped_steps += 1
    c = printed = 2 * eta * error
    if error < 0 and stretch > MAX_ROOM * q * (1 + c * q):
        c = (min(stretch / (MAX_ROOM * q), 1.0) - 1) / q
    elif c * max(norm, q) > MAX_PUSH:
        c = MAX_PUSH / max(norm, q)
    if c != printed:
        s.held_steps += 1
        # At these extremes B loses digits quickly, so it is verified sooner. The clock is
        # rounded up because within a block it depends on where batches end.
        soon = (s.clock | DEPTH - 1) + SOON + SOON_PER_FEATURE * s.dim
        s.next_check = min(s.next_check, soon)
        eta = abs(c / (2 * error))
    s.eta, s.eta_min = eta, min(s.eta_min, eta)
    return c
