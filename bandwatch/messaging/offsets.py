"""Where a topic's reader stands, even if the log has lost its newest records.

A broker that loses its tail, in a power cut or an unclean election, gives the same offsets to other
records. A committed offset then lies past the end or, once the log has grown again, past records
that nobody has read. Such a broker always begins a new leader epoch, so an offset is committed with
the epoch that it was read in, and holds only as far as that epoch's end.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import OffsetSpec
from kafka.errors import NoError, for_code
from kafka.protocol.consumer import OffsetForLeaderEpochRequest

from bandwatch.messaging.topics import Topic

_NO_EPOCH = -1
_EPOCH_NOTE = re.compile(r"leader epoch (\d{1,9})")


@dataclass(frozen=True)
class Span:
    """A partition's offsets: its oldest record, its reader's next, and one past its newest."""

    first: int
    next: int
    end: int
    epoch: int = _NO_EPOCH  # of its leader
    is_stale: bool = False  # its reader has committed past `next`, and must go back


def epoch_note(epoch: int) -> str:
    """A commit's metadata. aiokafka cannot fill in the protocol's own field for the epoch."""
    return f"leader epoch {epoch}"


def read_spans(admin: KafkaAdminClient, topics: Sequence[Topic]) -> dict[Any, Span]:
    """By (topic, partition). The ends are read last, so they take in all that the commits imply."""
    leaders = {
        TopicPartition(described["name"], row["partition_index"]): row["leader_id"]
        for described in admin.describe_topics([topic.name for topic in topics])
        for row in described["partitions"]
    }
    readers = {topic.name: topic.reader for topic in topics if topic.reader}
    commits = admin.list_group_offsets(sorted(set(readers.values()))) if readers else {}
    firsts = admin.list_partition_offsets(dict.fromkeys(leaders, OffsetSpec.EARLIEST))
    ends = admin.list_partition_offsets(dict.fromkeys(leaders, OffsetSpec.LATEST))
    spans = {}
    for key, leader in leaders.items():
        first, (end, _, epoch) = firsts[key].offset, ends[key]
        epoch = _NO_EPOCH if epoch is None else epoch
        commit = commits.get(readers.get(key.topic), {}).get(key)
        committed = sound = commit.offset if commit else first
        if commit and (read_in := _epoch_of(commit)) not in (epoch, _NO_EPOCH):
            sound = min(committed, _end_of_epoch(admin, leader, key, read_in))
        if not first <= sound <= end:
            sound = first
        spans[key] = Span(first, sound, end, epoch, is_stale=committed > sound)
    return spans


def _epoch_of(commit: Any) -> int:
    noted = _EPOCH_NOTE.fullmatch(commit.metadata or "")
    return int(noted[1] if noted else commit.leader_epoch)


def _end_of_epoch(admin: KafkaAdminClient, leader: int, key: Any, epoch: int) -> int:
    """One past the last record that the log still has of it, or -1 if it knows no such epoch."""
    asked = OffsetForLeaderEpochRequest.OffsetForLeaderTopic.OffsetForLeaderPartition(
        partition=key.partition, current_leader_epoch=_NO_EPOCH, leader_epoch=epoch
    )
    request = OffsetForLeaderEpochRequest(replica_id=-1, topics=[(key.topic, [asked])])

    async def send() -> Any:  # the admin client has no method for this request
        return await admin._manager.send(request, node_id=leader)

    (answer,) = admin._manager.run(send).topics[0].partitions
    if (error := for_code(answer.error_code)) is not NoError:
        raise error(f"{key.topic}/{key.partition}")
    return int(answer.end_offset)
