"""Small images of one's own, as OCI layouts."""

import gzip
import json

from registry.client import digest_of
from registry.manifests import OCI_CONFIG, OCI_INDEX, OCI_MANIFEST
from tests.registry.rig import describe, descriptor, image


def index_of(entries):
    return json.dumps({"schemaVersion": 2, "mediaType": OCI_INDEX, "manifests": entries}).encode()


def packed(layer):
    return gzip.compress(layer, mtime=0)


class Layout:
    """`build` and `index` give a descriptor, which `name` lists."""

    def __init__(self, folder):
        self.folder, self._named = folder, []
        (folder / "blobs/sha256").mkdir(parents=True)
        (folder / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')

    def path(self, digest):
        return self.folder / "blobs" / digest.replace(":", "/")

    def _add(self, content, media_type, **fields):
        self.path(digest_of(content)).write_bytes(content)
        return descriptor(content, media_type, **fields)

    def build(self, layers, architecture="amd64", **process):
        """`layers` are uncompressed archives."""
        manifest, config = image([describe(packed(layer), layer) for layer in layers], architecture, process)
        for content in (config, *map(packed, layers)):
            self._add(content, OCI_CONFIG)
        return self._add(manifest, OCI_MANIFEST, platform={"os": "linux", "architecture": architecture})

    def attestation(self, build):
        statement = json.dumps({"subject": build["digest"]}).encode()
        manifest, config = image([describe(statement)], "unknown")
        unknown = config.replace(b'"linux"', b'"unknown"')
        document = json.loads(manifest) | {"config": self._add(unknown, OCI_CONFIG)}
        self._add(statement, "")
        return self._add(
            json.dumps(document).encode(),
            OCI_MANIFEST,
            platform={"os": "unknown", "architecture": "unknown"},
            annotations={"vnd.docker.reference.digest": build["digest"]},
        )

    def index(self, *entries):
        return self._add(index_of(entries), OCI_INDEX)

    def name(self, name, entry):
        self._named.append(entry | {"annotations": {"org.opencontainers.image.ref.name": name}})
        (self.folder / "index.json").write_bytes(index_of(self._named))
        return entry["digest"]
