from hypothesis import given
from hypothesis import strategies as st

from oml.kafka.group import share_out

claims = st.dictionaries(st.sampled_from("abcde"), st.sets(st.integers(0, 12)), min_size=1)


@given(st.integers(1, 10), claims)
def test_shares_are_whole_even_and_stable(partitions, held):
    shares = share_out(partitions, held)
    assert sorted(p for share in shares.values() for p in share) == list(range(partitions))
    assert max(map(len, shares.values())) - min(map(len, shares.values())) <= 1
    assert share_out(partitions, shares) == {m: sorted(share) for m, share in shares.items()}


@given(st.integers(1, 10), claims)
def test_a_newcomer_never_takes_partition_0(partitions, held):
    before = share_out(partitions, held)
    after = share_out(partitions, {"0 newcomer": [], **before})
    assert [m for m in after if 0 in after[m]] == [m for m in before if 0 in before[m]]
