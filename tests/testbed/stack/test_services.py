"""What each role may do on a real stack."""

import asyncio
import hashlib
import json
import os
from urllib.parse import urlsplit

import aiomqtt
import pytest
import urllib3


@pytest.fixture(scope="module")
def containers(engine, stack):
    return {c.service: c for c in engine.containers(os.environ["TESTBED_PROJECT"]) if c.running}


@pytest.fixture(scope="module")
def client(engine, stack, containers):
    passwords = {
        role: json.loads(engine.read(containers[service], "/secrets/credentials.json"))["password"]
        for role, service in (("node", "node"), ("sender", "registry"))
    }
    passwords["controller"] = stack.password
    assert len(set(passwords.values())) == 3

    def connect(role, name, password_of=None):
        address = urlsplit(stack.broker)
        return aiomqtt.Client(
            address.hostname,
            address.port,
            username=role,
            password=passwords.get(password_of or role),
            identifier=name,
            protocol=aiomqtt.ProtocolVersion.V5,
        )

    return connect


async def heard(listener, last):
    """The topics of this test's messages, up to one that is known to come after all others."""
    topics = []
    async with asyncio.timeout(60):
        async for message in listener.messages:
            if message.payload == b"test":
                topics.append(message.topic.value)
                if topics[-1] == last:
                    return topics


@pytest.mark.parametrize(("role", "password_of"), [(None, None), ("controller", "node"), ("sender", "node")])
def test_the_broker_refuses_a_client_without_its_roles_password(client, role, password_of):
    async def attempt():
        async with client(role, "stranger", password_of):
            pass

    with pytest.raises(aiomqtt.MqttError, match="Not authorized"):
        asyncio.run(attempt())


@pytest.mark.parametrize(("role", "other_role"), [("node", "sender"), ("sender", "node")])
def test_a_client_writes_and_reads_only_its_own_topics(client, role, other_role):
    everyones = [f"{r}/{name}" for r in (role, other_role) for name in ("b", "a")]

    async def exchange():
        async with client("controller", "test") as controller, client(role, "a") as a, client(role, "b") as b:
            for listener in (controller, a, b):
                await listener.subscribe("#", qos=1)
            for prefix in everyones:
                for leaf in ("down", "status", "up"):
                    await a.publish(f"{prefix}/{leaf}", b"test", qos=1)
            for prefix in reversed(everyones):
                await controller.publish(f"{prefix}/down", b"test", qos=1)
            await b.publish(f"{role}/b/up", b"test", qos=1)
            return (
                await heard(controller, f"{role}/b/up"),
                await heard(a, f"{role}/a/down"),
                await heard(b, f"{role}/b/down"),
            )

    by_controller, by_a, by_b = asyncio.run(exchange())
    assert by_controller == [f"{role}/a/status", f"{role}/a/up", f"{role}/b/up"]
    assert by_a == [f"{role}/a/down"]
    assert by_b == [f"{role}/b/down"]


def test_a_node_holds_no_secret_but_its_own(engine, containers):
    assert engine.execute(containers["node"], ["find", "/secrets", "-type", "f"]).split() == [
        "/secrets/credentials.json"
    ]


def test_pushes_need_the_password_and_nodes_can_only_pull(engine, stack, containers):
    blob = b"a layer"
    digest = f"sha256:{hashlib.sha256(blob).hexdigest()}"
    uploads = f"{stack.registry}/v2/roles/blobs/uploads/"
    assert urllib3.request("POST", uploads).status == 401
    login = urllib3.make_headers(basic_auth=f"{stack.registry_username}:{stack.registry_password}")
    location = urllib3.request("POST", uploads, headers=login).headers["Location"]
    stored = urllib3.request("PUT", f"{stack.registry}{location}&digest={digest}", body=blob, headers=login)
    assert stored.status == 201

    def from_node(method, path):
        program = (
            "import os, sys, urllib3;"
            "reply = urllib3.request(sys.argv[1], os.environ['TESTBED_REGISTRY'] + sys.argv[2]);"
            "print(reply.status, reply.data.decode())"
        )
        return engine.execute(containers["node"], ["python", "-c", program, method, f"/v2/roles/{path}"])

    assert from_node("GET", f"blobs/{digest}") == "200 a layer\n"
    for method, path in (("POST", "blobs/uploads/"), ("PUT", "manifests/x"), ("DELETE", f"blobs/{digest}")):
        assert from_node(method, path).startswith("405")


def test_ports_are_on_loopback_and_nodes_are_not_privileged(engine, containers):
    details = {name: engine.client.api.inspect_container(c.id) for name, c in containers.items()}
    published = {
        (name, binding["HostIp"])
        for name, detail in details.items()
        for bindings in detail["NetworkSettings"]["Ports"].values()
        for binding in bindings or ()
    }
    assert published == {("broker", "127.0.0.1"), ("registry-push", "127.0.0.1")}
    assert not any(detail["HostConfig"]["Privileged"] for detail in details.values())
    assert {mount["Type"] for mount in details["node"]["Mounts"]} == {"volume"}
    (network,) = containers["node"].addresses
    assert engine.client.api.inspect_network(network)["Internal"]
