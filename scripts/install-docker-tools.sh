#!/usr/bin/env bash
# Installs Compose and buildx for all users, where they are missing, so that they are found when a test moves HOME.
# Debian's packages are taken where they are recent enough, and otherwise conda-forge's.
set -euo pipefail

command -v docker >/dev/null || exit 0
prefix=${PREFIX:-/usr/local}
as_root=()
((EUID == 0)) || as_root=(sudo)

plugin() { env -u DOCKER_CONFIG HOME=/nonexistent docker "$@" 2>/dev/null; }
at_least() { [[ $(printf '%s\n' "$1" "$2" | sort -V | head -n 1) == "$2" ]]; }

has_compose() {
  local version
  version=$(plugin compose version --short) || return
  # conda-forge's calls itself "dev".
  [[ ${version#v} != [0-9]* ]] || at_least "${version#v}" 2.24
}
has_buildx() { plugin buildx version >/dev/null || command -v docker-buildx >/dev/null; }

from_debian() {
  local least=$1 package version
  shift
  command -v apt-get >/dev/null || return
  local apt_get=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
  [[ ${updated:-} ]] || "${apt_get[@]}" update || true  # One broken source need not stop us.
  updated=yes
  for package; do
    version=$(LC_ALL=C apt-cache policy "^$package\$" | sed -n 's/^ *Candidate: \([0-9]\)/\1/p')
    if [[ $version ]] && dpkg --compare-versions "$version" ge "$least"; then
      echo "Installing with apt-get: $package"
      "${apt_get[@]}" install -y --no-install-recommends --no-remove "$package" >/dev/null
      return
    fi
  done
  return 1
}

from_conda_forge() {
  local package=$1 folder=$2 scratch status=0
  command -v micromamba >/dev/null || return
  echo "Installing with micromamba: $package, into $folder"
  scratch=$(mktemp -d)
  micromamba create -qy -p "$scratch/env" --no-deps --override-channels -c conda-forge "$package" &&
    "${as_root[@]}" mkdir -p "$folder" &&
    "${as_root[@]}" install "$scratch/env/bin/$package" "$folder/$package" || status=$?
  rm -rf "$scratch"
  return "$status"
}

# Not fatal: the tests that need one say so.
could_not() { echo "Could not install $1: apt-get has no recent one, and micromamba is missing or failed" >&2; }

has_compose || from_debian 2.24 docker-compose-v2 docker-compose ||
  from_conda_forge docker-compose "$prefix/lib/docker/cli-plugins" || could_not Compose
# conda-forge's buildx gives its version as 0.0.0. As a plugin, it would make every `docker compose build` fail.
has_buildx || from_debian 0.10 docker-buildx || from_conda_forge docker-buildx "$prefix/bin" || could_not buildx
