"""A real broker with a managed Kafka's rules: a policy on topics' settings, and access control."""

import os
import subprocess
from contextlib import ExitStack, closing

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType

from bandwatch.messaging.cluster import BrokerError, Cluster
from bandwatch.messaging.publisher import Publisher
from bandwatch.messaging.topics import IQ, MAX_RECORD_BYTES, least_budget_bytes
from bandwatch.stack import tools
from bandwatch.stack.broker import prepare_broker
from bandwatch.stack.ports import HOST, claim_port
from bandwatch.stack.supervisor import Child
from tests.pipeline.helpers import wait_until

POLICY = """
import java.util.*;
import org.apache.kafka.common.errors.PolicyViolationException;

public class Policy implements org.apache.kafka.server.policy.CreateTopicPolicy {
    static final Set<String> OPEN = Set.of("cleanup.policy", "retention.ms", "retention.bytes",
        "segment.bytes", "max.message.bytes", "min.insync.replicas");

    public void validate(RequestMetadata topic) {
        Map<String, String> given = topic.configs();
        if (!topic.topic().startsWith("__") && !(OPEN.containsAll(given.keySet())
                && Long.parseLong(given.get("segment.bytes")) >= 50 << 20
                && Long.parseLong(given.get("max.message.bytes")) <= 8 << 20))
            throw new PolicyViolationException("not here: " + given);
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
"""


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    if not (javac := tools.java().resolve().with_name("javac")).exists():
        pytest.skip("this Java has no compiler, which the broker's policy needs")
    folder = tmp_path_factory.mktemp("kafka")
    (folder / "Policy.java").write_text(POLICY)
    compiling = [javac, "-proc:none", "-cp", f"{tools.kafka_jars()}/*", "Policy.java"]
    subprocess.run(compiling, cwd=folder, check=True)
    with ExitStack() as held:
        ports = claim_port(9192, held), claim_port(9192, held)
        overrides = {
            "create.topic.policy.class.name": "Policy",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
        }
        prepare_broker(folder, *ports)  # formats it, which would not find the policy
        command = prepare_broker(folder, *ports, overrides)
        command[command.index("-cp") + 1] += f"{os.pathsep}."
        held.callback(Child("kafka", command, folder, folder / "log", {}, print).stop)
        yield f"{HOST}:{ports[0]}"


def test_topics_are_made_as_its_policy_allows_and_take_the_largest_record(address):
    with (
        closing(Cluster(address, least_budget_bytes(1), 120)) as too_small,
        pytest.raises(BrokerError, match="BANDWATCH_KAFKA_BUDGET must be at least"),
    ):
        too_small.prepare(1)
    with closing(Cluster(address, 2**31)) as cluster:
        cluster.prepare(1)
        with closing(Publisher(cluster, IQ)) as publisher:
            publisher.publish(bytes(MAX_RECORD_BYTES))
        assert cluster.disk_bytes(IQ) > MAX_RECORD_BYTES


def test_with_no_right_to_describe_the_cluster_it_says_so(address):
    def refusal(call):
        try:
            call()
        except BrokerError as error:
            return str(error)

    whole = ResourcePattern(ResourceType.CLUSTER, "kafka-cluster")
    rules = [
        ACL("User:ANONYMOUS", "*", ACLOperation.ALL, ACLPermissionType.ALLOW, whole),
        ACL("User:ANONYMOUS", "*", ACLOperation.DESCRIBE, ACLPermissionType.DENY, whole),
    ]
    with closing(Cluster(address, 2**31, 120)) as cluster:
        cluster.prepare(1)
        with closing(KafkaAdminClient(**cluster.client_options)) as admin:
            admin.create_acls(rules)
        wait_until(lambda: refusal(lambda: cluster.disk_bytes(IQ)), 30)
        assert "right to describe the cluster" in refusal(lambda: cluster.prepare(1))
