"""A real Kafka broker for tests, through tools/kafka."""

from contextlib import closing, suppress

from kafka import KafkaAdminClient, KafkaProducer, TopicPartition
from kafka.admin import OffsetSpec
from kafka.errors import RetriableError

from tests.needs import program
from tools.harness import BrokerProcess, wait_for


class Broker(BrokerProcess):
    def __init__(self, directory, properties=(), beside=None):
        """With `beside`, it is a further node of that broker's cluster."""
        super().__init__(directory, properties)
        self.directory = directory
        if beside:
            self._command.append(f"--join={beside.directory}")

    @property
    def node(self):
        """The id of a further node."""
        return int(self.address.rpartition(":")[2])

    def start(self):
        program("java", "install Java 17 or newer (default-jre-headless)")
        program("mvn", "install Maven")
        super().start()

    def admin(self):
        return KafkaAdminClient(bootstrap_servers=self.address)

    def producer(self, **config):
        return closing(KafkaProducer(bootstrap_servers=self.address, linger_ms=5, **config))

    def send(self, topic, values, key=None, partition=None, **config):
        """With a plain producer. Returns once the broker has them all."""
        with self.producer(**config) as producer:
            sent = [producer.send(topic, value, key, partition=partition) for value in values]
            producer.flush()
            assert all(future.succeeded() for future in sent)

    def delete_before(self, topic, offset, partition=0):
        """What retention does."""
        with self.admin() as admin:
            admin.delete_records({TopicPartition(topic, partition): offset})

    def transact(self, topic, transactions):
        """Send lists of values, and commit or abort each as the flag beside it says."""
        with self.producer(transactional_id=topic) as producer:
            producer.init_transactions()
            for values, commit in transactions:
                producer.begin_transaction()
                for value in values:
                    producer.send(topic, value)
                producer.flush()
                producer.commit_transaction() if commit else producer.abort_transaction()

    def end_offset(self, topic, partition=0):
        at = TopicPartition(topic, partition)
        with self.admin() as admin:
            return admin.list_partition_offsets({at: OffsetSpec.LATEST})[at].offset

    def commits(self, group):
        def ask():
            with suppress(RetriableError):  # the first question makes the groups' topic
                return admin.list_group_offsets(group)

        with self.admin() as admin:
            found = wait_for(ask)[group]
        return {at.partition: commit.offset for at, commit in found.items()}
