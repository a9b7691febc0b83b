# Three targets: `node` (agents, broker and registries), `bundle` (for a lab's hosts) and `controller`.
# Written for the classic builder, which builds every stage above its target: the small image comes first.
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BASE_IMAGE} AS python
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3 tini \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/*
ENV PATH=/opt/venv/bin:/usr/sbin:/usr/bin:/sbin:/bin PYTHONPATH=/opt/testbed PYTHONUNBUFFERED=1 LANG=C.UTF-8
# -g: a signal reaches every process of the service. -s: reap even when another init is PID 1.
ENTRYPOINT ["tini", "-g", "-s", "--"]

FROM python AS installer
ENV PIP_CERT=/etc/ssl/certs/ca-certificates.crt SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt UV_NO_CACHE=1
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-pip \
    && pip install --no-cache-dir --target /opt/uv "uv==0.14.*" \
    && ln -s /opt/uv/bin/uv /usr/bin/uv \
    && uv venv --python /usr/bin/python3 /opt/venv

# A stage of its own, so that libraries are installed anew only when their own list changes.
FROM installer AS locked
WORKDIR /locked
COPY pyproject.toml uv.lock ./
RUN uv export -q --frozen --no-header --no-emit-project --only-group agent -o agent.txt \
    && uv export -q --frozen --no-header --no-emit-project --no-default-groups -o controller.txt \
    && version=$(uv version --frozen --short) \
    && mkdir -p metadata/edge_testbed-$version.dist-info \
    && printf 'Metadata-Version: 2.1\nName: edge-testbed\nVersion: %s\n' $version \
        > metadata/edge_testbed-$version.dist-info/METADATA

FROM installer AS agent-libraries
COPY --from=locked /locked/agent.txt /
RUN uv pip install --python /opt/venv --compile-bytecode --require-hashes -r /agent.txt

FROM python AS node
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        apache2-utils busybox-static crun docker-registry iproute2 mosquitto mount \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/*
COPY --from=agent-libraries /opt/venv /opt/venv
COPY --from=locked /locked/metadata /opt/testbed
WORKDIR /opt/testbed
CMD ["python", "-m", "node_agent"]
COPY uv.lock testbed/stack/fingerprint.py ./
COPY compose compose
COPY workloads workloads
COPY registry registry
COPY node_agent node_agent
# With the hash in its version, an agent of other source is told apart even within one release.
RUN python fingerprint.py > fingerprint \
    && sed -i "/^Version:/s/\$/+$(cut -c -12 fingerprint)/" *.dist-info/METADATA \
    && python -m compileall -q . && chmod -R a+rX .

# With no architecture this does nothing, and so costs the controller's build nothing.
FROM installer AS bundle
ARG ARCHITECTURE=
COPY compose/bundle.sh /
COPY --from=locked /locked/agent.txt /
RUN [ -z "$ARCHITECTURE" ] || sh /bundle.sh $ARCHITECTURE
COPY --from=node /opt/testbed /bundle/opt/testbed
RUN [ -z "$ARCHITECTURE" ] || tar -cC /bundle . | gzip -1 > /bundle.tar.gz

FROM installer AS controller-libraries
COPY --from=locked /locked/controller.txt /
RUN uv pip install --python /opt/venv --compile-bytecode --require-hashes -r /controller.txt

FROM python AS controller
COPY --from=controller-libraries /opt/venv /opt/venv
COPY --from=locked /locked/metadata /opt/testbed
WORKDIR /opt/testbed
CMD ["python", "-m", "testbed.demo"]
COPY workloads workloads
COPY registry registry
COPY node_agent node_agent
COPY controller controller
COPY testbed testbed
RUN python -m compileall -q . && chmod -R a+rX .
