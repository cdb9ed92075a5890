"""What each topic is created with."""

from bandwatch.messaging.topics import MAX_BATCH_BYTES, MIB, SEGMENT_BYTES, SENSORS, TOPICS

MANAGED_SEGMENT_BYTES = 50 * MIB  # the least that Confluent Cloud allows
_TOPIC_BY_NAME = {topic.name: topic for topic in TOPICS}
# These save disk, or are Kafka's defaults. A managed Kafka does not let them be set.
_TUNING = {
    "segment.index.bytes": 2**16,
    "file.delete.delay.ms": 0,
    "unclean.leader.election.enable": "false",
}


def new_topic(
    name: str, budget_bytes: int, partitions: int, replication: int, is_managed: bool
) -> dict[str, object]:
    """As `create_topics` takes it. With `is_managed`, only what a managed Kafka allows."""
    # `sensors` is rewritten every second, and read whole at each start, but only closed segments
    # are compacted.
    own_segment_bytes = MIB if name == SENSORS else SEGMENT_BYTES
    segment_bytes = MANAGED_SEGMENT_BYTES if is_managed else own_segment_bytes
    configs: dict[str, object] = {
        "cleanup.policy": "compact",
        "retention.ms": -1,
        "segment.bytes": segment_bytes,
        "max.message.bytes": MAX_BATCH_BYTES,
        # With three copies, two have each acknowledged record, and one broker may be away.
        "min.insync.replicas": 1 + (replication > 2),
    }
    if topic := _TOPIC_BY_NAME.get(name):
        # Retention keeps one segment more than it is asked to.
        kept_bytes = max(int(budget_bytes * topic.budget_share) - segment_bytes, 0)
        configs["cleanup.policy"] = "delete"
        configs["retention.bytes"] = -1 if topic.reader else kept_bytes
    if not is_managed:
        configs |= _TUNING
        if replication < 3:  # one copy may be all that has it, so that copy must be on disk
            configs["flush.messages"] = 1
    return {
        "num_partitions": partitions if topic and topic.reader else 1,
        "replication_factor": replication,
        "configs": {key: str(value) for key, value in configs.items()},
    }
