"""The topics, who reads each, and how they share the disk."""

from dataclasses import dataclass

MIB = 2**20
MAX_RECORD_BYTES = 7 * MIB  # a managed Kafka may take no more than 8 MiB at once
MAX_BATCH_BYTES = MAX_RECORD_BYTES + MIB  # room for Kafka's framing, and for a reason for rejection
# Kafka frees whole segments only, and never the newest: this much of a partition always stays.
SEGMENT_BYTES = 16 * MIB


@dataclass(frozen=True)
class Topic:
    name: str
    budget_share: float
    # The consumer group that must finish a record before it may go. With none, the oldest go first.
    reader: str | None
    # How much of its share may hold finished records.
    kept_share: float = 0.0


IQ = Topic("iq", 8 / 16, "bandwatch-preprocess")
PSD = Topic("psd", 2 / 16, IQ.reader)
FEATURES = Topic("features", 2 / 16, "bandwatch-classify")
RESULTS = Topic("results", 3 / 16, "bandwatch-history", kept_share=0.5)
REJECTED = Topic("rejected", 1 / 16, None)
TOPICS = (IQ, PSD, FEATURES, RESULTS, REJECTED)  # in the order of the flow

# Compacted topics, outside the budget: each keeps the newest record of every key, for good.
LABELLED, MODELS, SENSORS, TOKENS = "labelled", "models", "sensors", "tokens"
TABLES = (LABELLED, MODELS, SENSORS, TOKENS)


def least_budget_bytes(partitions: int, segment_bytes: int = SEGMENT_BYTES) -> int:
    """Below this, segments that cannot be freed could fill a topic's share for good."""
    stuck = partitions * segment_bytes + MAX_BATCH_BYTES
    return round(
        max(
            stuck / (topic.budget_share * (1 - topic.kept_share))
            for topic in TOPICS
            if topic.reader
        )
    )
