# shellcheck shell=bash
# Sourced by the scripts. All that it installs stays under target/tools.

root=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")/../.." && pwd -P)
export PYTHONDONTWRITEBYTECODE=1

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

die() {
  say "$@"
  exit 1
}

# require PROGRAM...: what we cannot install for the user.
require() {
  local program missing=()
  for program in "$@"; do
    command -v "$program" >/dev/null || missing+=("$program")
  done
  ((${#missing[@]} == 0)) || die "install these first, as they are not on PATH: ${missing[*]}"
}

# A venv holds absolute paths, so it is made again when the checkout has moved or its Python has gone.
make_venv() {
  local venv=$1
  if [[ -x $venv/bin/python && -f $venv/made-at && $(<"$venv/made-at") == "$venv" ]]; then
    return
  fi
  python3 -c 'import ensurepip, venv' 2>/dev/null ||
    die "python3 has no ensurepip module, so it cannot make a venv; on Debian and Ubuntu, install python3-venv"
  python3 -m venv --clear "$venv" || die "could not make a venv in $venv"
  echo "$venv" >"$venv/made-at"
}

# install_requirements NAME VENV: installs scripts/requirements/NAME.txt into target/tools/VENV.
install_requirements() {
  local venv=$root/target/tools/$2
  local wanted=$root/scripts/requirements/$1.txt installed=$venv/installed-$1.txt names
  require python3
  make_venv "$venv"
  names=$(sed -n 's/==/ /p' "$wanted" | paste -sd, - | sed 's/,/, /g')
  if [[ -f $installed && $(<"$installed") == "$(<"$wanted")" ]]; then
    say "using $names from target/tools/$2"
  else
    say "installing $names into target/tools/$2"
    "$venv/bin/python" -m pip install --quiet --no-cache-dir --disable-pip-version-check \
      --requirement "$wanted" >&2 || die "pip could not install $names"
    cp "$wanted" "$installed"
  fi
}

# use_requirements NAME: puts the programs of scripts/requirements/NAME.txt first on PATH, from the shared venv.
use_requirements() {
  install_requirements "$1" venv
  export PATH=$root/target/tools/venv/bin:$PATH
}
