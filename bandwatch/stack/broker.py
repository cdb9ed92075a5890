"""One Apache Kafka node in KRaft mode, sized for a small machine."""

import base64
import secrets
import subprocess
import uuid
from collections.abc import Mapping
from pathlib import Path

from bandwatch.client.config import write_privately
from bandwatch.errors import BandwatchError
from bandwatch.messaging.topics import MIB
from bandwatch.stack import tools
from bandwatch.stack.ports import HOST
from bandwatch.stack.tether import tethered

_JAVA_OPTIONS = (
    "-Xmx192m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",  # starts sooner; the broker only moves bytes
    "-XX:+ExitOnOutOfMemoryError",
    "-XX:-UsePerfData",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd HH:mm:ss",
)
_PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    # After a crash it must wait for its own earlier session to lapse.
    "broker.heartbeat.interval.ms": 1000,
    "broker.session.timeout.ms": 6000,
    # Nothing else has a copy, so each batch is on disk before it is acknowledged.
    "log.flush.interval.messages": 1,
    # Free trimmed segments at once, rather than every five minutes.
    "log.retention.check.interval.ms": 500,
    "log.initial.task.delay.ms": 500,
    # Keep Kafka's own logs and buffers small.
    "offsets.topic.segment.bytes": 8 * MIB,
    "log.cleaner.dedupe.buffer.size": 4 * MIB,
    "log.index.size.max.bytes": 2**16,
    "metadata.log.segment.bytes": 8 * MIB,
    "metadata.max.retention.bytes": 8 * MIB,
    "metadata.log.max.record.bytes.between.snapshots": 4 * MIB,
    "metadata.max.idle.interval.ms": 0,
    "queued.max.request.bytes": 32 * MIB,
    "socket.request.max.bytes": 16 * MIB,
    "socket.receive.buffer.bytes": -1,
    "socket.send.buffer.bytes": -1,
    "num.network.threads": 2,
    "num.io.threads": 2,
}
USERNAME, MECHANISM = "bandwatch", "PLAIN"


def broker_password(folder: Path) -> str:
    """It is made once, and kept for the user's own programs too."""
    _make_private(folder)
    if not (path := folder / "password").exists():
        with write_privately(path) as file:
            file.write(f"{secrets.token_hex()}\n".encode())
    if not (password := path.read_text(errors="replace").strip()).isalnum():
        raise BandwatchError(f"{path} must hold letters and digits; delete it to get a new one")
    return password


def asking_for(password: str) -> dict[str, object]:
    """Overrides that close both ports: the controller's gives as much power as the broker's."""
    login = (
        "org.apache.kafka.common.security.plain.PlainLoginModule required "
        f'username="{USERNAME}" password="{password}" user_{USERNAME}="{password}";'
    )
    return {
        "listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
        "inter.broker.listener.name": "PLAINTEXT",
        "sasl.enabled.mechanisms": MECHANISM,
        "sasl.mechanism.inter.broker.protocol": MECHANISM,
        "sasl.mechanism.controller.protocol": MECHANISM,
        "listener.name.plaintext.plain.sasl.jaas.config": login,
        "listener.name.controller.plain.sasl.jaas.config": login,
    }


def _make_private(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)  # the data folder may be one that others can enter


def prepare_broker(
    folder: Path,
    port: int,
    controller_port: int,
    overrides: Mapping[str, object] | None = None,
    cluster: uuid.UUID | None = None,
) -> list[str]:
    """Configure a broker in `folder`, format it if new, and return the command to run there.

    The nodes of one cluster share `cluster`, and differ in their `overrides` of Kafka's properties.
    """
    java = [str(tools.java()), *_JAVA_OPTIONS, "-cp", f"{tools.kafka_jars()}/*"]
    _make_private(folder)
    properties = _PROPERTIES | {
        "log.dirs": "data",  # relative: a comma in the path could not be escaped
        "listeners": f"PLAINTEXT://{HOST}:{port},CONTROLLER://{HOST}:{controller_port}",
        "advertised.listeners": f"PLAINTEXT://{HOST}:{port}",
        "controller.quorum.voters": f"1@{HOST}:{controller_port}",
        **(overrides or {}),
    }
    config = folder / "server.properties"
    with write_privately(config) as file:
        file.write("".join(f"{key}={value}\n" for key, value in properties.items()).encode())
    if not (folder / "data" / "meta.properties").exists():
        cluster_id = base64.urlsafe_b64encode((cluster or uuid.uuid4()).bytes).rstrip(b"=").decode()
        command = [*java, "kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}"]
        done = subprocess.run(
            tethered([*command, "--config", config.name]),
            cwd=folder,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            cause = (done.stderr or done.stdout).partition("\n")[0]
            raise BandwatchError(f"could not set up Kafka in {folder}: {cause}")
    return [*java, "kafka.Kafka", config.name]
