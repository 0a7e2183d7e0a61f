#!/usr/bin/env bash
# Installs the Debian packages that are missing for one purpose, and says which.
#
#   install-system.sh run      to run scenarios: Python's venv module and the `local` back end
#   install-system.sh test     what the quick tests drive
#   install-system.sh full     what the heavy tests drive
#   install-system.sh cluster  what test-cluster.sh needs beside Debian's engine
#   install-system.sh perf     what the benchmarks drive
#   install-system.sh live     what serve-model.sh needs from Debian
#   install-system.sh engine   Debian's Docker engine
set -euo pipefail

missing=()
need() { PATH=$PATH:/usr/sbin:/sbin command -v "$1" >/dev/null || missing+=("$2"); }

case ${1:-} in
  run)
    python=${PYTHON:-python3}
    version=$("$python" -c 'import sys; sys.exit(1) if sys.version_info < (3, 11) else print("%d.%d" % sys.version_info[:2])') ||
      { echo "Python 3.11 or later is needed, and $python is not that. Name one: make PYTHON=python3.11" >&2; exit 1; }
    "$python" -c 'import ensurepip' 2>/dev/null || missing+=("python$version-venv")
    if [[ $(uname) == Linux ]]; then
      need bwrap bubblewrap
      need mmdebstrap mmdebstrap
      need update-ca-certificates ca-certificates
      [[ -e /usr/share/keyrings/debian-archive-keyring.gpg ]] || missing+=(debian-archive-keyring)
      ((EUID == 0)) || need newuidmap uidmap
    fi
    ;;
  test) need git git ;;
  full)
    need chromium chromium
    need podman podman
    need sshd openssh-server
    need ssh openssh-client
    need ip iproute2
    need npm npm
    ;;
  cluster)
    need ip iproute2
    need gcc gcc
    [[ -e /usr/include/stdio.h ]] || missing+=(libc6-dev)
    need openssl openssl
    need ctr containerd
    need python3 python3
    ;;
  perf) need chromium chromium ;;
  live) need curl curl ;;
  engine) need dockerd docker.io; need docker docker-cli ;;
  *) echo "usage: install-system.sh run|test|full|cluster|perf|live|engine" >&2; exit 2 ;;
esac
((${#missing[@]})) || exit 0

install() {
  local apt_get=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
  ((EUID == 0)) || apt_get=(sudo "${apt_get[@]}")
  command -v apt-get >/dev/null && command -v "${apt_get[0]}" >/dev/null || return
  echo "Installing with apt-get: ${missing[*]}"
  "${apt_get[@]}" update || true  # One broken source need not stop us.
  # Debian 13 ships the docker client apart from the engine, and Debian 12 has no such package.
  [[ $(apt-cache madison docker-cli) ]] || missing=("${missing[@]/docker-cli/docker.io}")
  "${apt_get[@]}" install -y "${missing[@]}" >/dev/null
}

# Not fatal: an engine may make these needless, and whatever does need one says so.
install || echo "Could not install these. If the next step fails, have root run: apt-get install ${missing[*]}" >&2
