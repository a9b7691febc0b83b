# Five images from Debian's packages, each on top of an earlier one:
#   base ── python ─┬─ words
#                   └─ numpy ── solver
ARG BASE_IMAGE=edge-testbed-base

FROM ${BASE_IMAGE} AS base
CMD ["bash"]

FROM base AS python
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3 \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/*
CMD ["python3"]

FROM python AS words
COPY --chown=nobody:nogroup words.py /opt/words.py
USER nobody
WORKDIR /usr/share/common-licenses
ENV TOP=3
ENTRYPOINT ["python3", "/opt/words.py"]
CMD ["GPL-3"]

FROM python AS numpy
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-numpy \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/*

FROM numpy AS solver
COPY solver.py /opt/solver.py
WORKDIR /opt
ENTRYPOINT ["python3"]
CMD ["solver.py", "300"]
