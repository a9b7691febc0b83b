# A Debian machine with systemd and SSH, and no Python.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends libfaketime openssh-server sudo systemd \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* \
    && useradd --create-home --password '*' pi \
    && echo 'pi ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/pi \
    && echo 'AuthorizedKeysFile /etc/ssh/authorized_keys' > /etc/ssh/sshd_config.d/keys.conf \
    && systemctl mask getty.target systemd-logind.service systemd-sysctl.service timers.target
ARG MORE=
RUN [ -z "$MORE" ] || { apt-get update && apt-get install -y --no-install-recommends $MORE; }
ENV container=docker
