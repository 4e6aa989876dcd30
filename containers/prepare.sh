# Makes an image's empty virtual environment, for Docker and Apptainer alike. The argument is Python's version.
set -eu
python="python$(echo "$1" | cut -d. -f1,2)"
command -v "$python" >/dev/null || { echo "The base image has no $python." >&2; exit 1; }
"$python" -m venv --without-pip /opt/library
