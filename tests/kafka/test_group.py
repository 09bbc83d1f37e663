import time

from hypothesis import given
from hypothesis import strategies as st

from oml.kafka.group import share_out
from tests.kafka.reading import poll_until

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


def test_a_rebalance_that_outlasts_a_poll_is_finished(broker, topic, source_of, monkeypatch):
    name, shared_out = topic(), []
    source = source_of(broker.address, name, group=name, kafka_options=("metadata_max_age_ms=200",))

    def slowly(partitions, held):
        time.sleep(0 if shared_out else 0.7)
        shared_out.append(partitions)
        return share_out(partitions, held)

    monkeypatch.setattr("oml.kafka.group.share_out", slowly)
    with broker.admin() as admin:
        admin.create_partitions({name: 2})
    poll_until(source, lambda: shared_out)
    poll_until(source, lambda: source.commit(source.resumed) or broker.commits(name))
