# shellcheck shell=bash
# `python_env NAME PACKAGE...` makes a virtual environment once, and puts it first on the PATH.
python_env() {
  local folder="${WASMILL_TOOLS:-$HOME/.cache/wasmill}/python-$1"
  shift
  if [ "$(cat "$folder/packages" 2>/dev/null)" != "$*" ]; then
    python3 -m venv --clear "$folder"
    "$folder/bin/pip" install --quiet --disable-pip-version-check "$@"
    echo "$*" >"$folder/packages"
  fi
  export PATH="$folder/bin:$PATH"
}
