#!/usr/bin/env bash
# Installs the Debian packages that are missing for one purpose, and says which.
#
#   install-system.sh run      to run scenarios: Python's venv module and the `local` back end
#   install-system.sh engine   Debian's Docker engine
#   install-system.sh test     what the heavy tests drive
set -euo pipefail

missing=()
need() { PATH=$PATH:/usr/sbin:/sbin command -v "$1" >/dev/null || missing+=("$2"); }

case ${1:-} in
  run)
    python=${PYTHON:-python3}
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
      { echo "Python 3.11 or later is needed; name one with PYTHON=python3.11" >&2; exit 1; }
    "$python" -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
    if [[ $(uname) == Linux ]]; then
      need bwrap bubblewrap
      need mmdebstrap mmdebstrap
      [[ -e /usr/share/keyrings/debian-archive-keyring.gpg ]] || missing+=(debian-archive-keyring)
      ((EUID == 0)) || need newuidmap uidmap
    fi
    ;;
  engine) need dockerd docker.io; need docker docker-cli ;;
  test)
    need git git
    need chromium chromium
    need podman podman
    need sshd openssh-server
    need ssh openssh-client
    need ip iproute2
    need npm npm
    ;;
  *) echo "usage: install-system.sh run|engine|test" >&2; exit 2 ;;
esac
((${#missing[@]})) || exit 0

as_root=()
((EUID == 0)) || as_root=(sudo)
if ! command -v apt-get >/dev/null || ! command -v "${as_root[0]:-true}" >/dev/null; then
  # An engine may make these needless; if not, pytest says what to do.
  echo "Cannot install these here; ask for them if the next step fails: ${missing[*]}" >&2
  exit 0
fi
echo "Installing with apt-get: ${missing[*]}"
"${as_root[@]}" apt-get update -qq
# Debian 13 ships the docker client apart from the engine, and Debian 12 has no such package.
apt-cache show docker-cli >/dev/null 2>&1 || missing=("${missing[@]/docker-cli/docker.io}")
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}" >/dev/null
