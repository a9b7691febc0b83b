"""Run before a lab's servers start: turns its credentials into the files that the servers read."""

import json
import os
import sys
from pathlib import Path

from credentials import broker_passwords, registry_password, write

from node_agent.mqtt import lab_username

HERE = Path(__file__).parent


def access_list(hosts: list[str]) -> str:
    return "".join(
        f"user {lab_username(host)}\n"
        f"topic write node/{host}/status\ntopic write node/{host}/up\ntopic read node/{host}/down\n"
        f"topic write node/{host}/peers\ntopic read node/+/peers\n"
        for host in hosts
    )


def main(source: Path, target: Path) -> None:
    os.umask(0o077)
    stored = json.loads(source.read_text())
    passwords = {lab_username(host): password for host, password in stored["passwords"].items()}
    tls = {"crt": stored["tls"]["certificate"], "key": stored["tls"]["key"]}
    listeners = [(HERE / name).read_text() for name in ("mosquitto.conf", "mosquitto-lab.conf")]
    for_broker = {
        "conf": "per_listener_settings true\n" + "".join(listeners),
        "passwd": broker_passwords(passwords),
        "acl": access_list(list(stored["passwords"])),
    }
    for suffix, text in (for_broker | tls).items():
        write(target / f"mosquitto.{suffix}", text, "mosquitto")
    logins = "".join(registry_password(*login) for login in passwords.items())
    for suffix, text in ({"htpasswd": logins} | tls).items():
        write(target / f"registry.{suffix}", text, "docker-registry")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
