# Lays out in /bundle all that an agent needs on a host of architecture $1, but for its source.
# Packages are only unpacked, so nothing of that architecture is run.
set -eu
case $1 in
    amd64) machine=x86_64 ;;
    arm64) machine=aarch64 ;;
esac
mkdir -p /fetched/partial /bundle
apt="apt-get -qq -o APT::Architecture=$1 -o APT::Architectures=$1 -o Dir::State::status=/dev/null"
$apt update
$apt -o Dir::Cache::archives=/fetched install --download-only --no-install-recommends \
    busybox-static crun iproute2 libpython3.11-stdlib python3-minimal tini
for package in /fetched/*.deb; do dpkg-deb --extract "$package" /bundle; done
rm -rf /fetched

cd /bundle
rm -rf usr/share/doc usr/share/man usr/share/locale usr/lib/*/gconv usr/lib/*/perl-base
mkdir -p dev proc sys run opt secrets store
mkdir -p -m 1777 tmp
touch etc/hosts etc/resolv.conf
[ -e bin/rm ] || ln -s busybox bin/rm
cp -a /opt/venv opt/
uv pip install --quiet --require-hashes --only-binary :all: -r /agent.txt \
    --python /opt/venv --python-platform "$machine-manylinux_2_36" --target opt/venv/lib/python3.11/site-packages
# Bytecode suits every architecture. Compiling at the first start would cost a Pi time, and the agent memory.
python3 -m compileall -q -s /bundle -p / /bundle/usr/lib/python3.11 /bundle/opt/venv/lib
