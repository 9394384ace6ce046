#!/bin/sh
# Installs or upgrades botguard. Settings and state are kept, and a failed upgrade changes nothing.
set -eu
umask 022

usage() {
    cat << 'END'
Usage: sudo deploy/install.sh [--python PYTHON] [CHECKOUT-OR-WHEEL]

Installs botguard with its tested dependencies into /opt/botguard, and links the command into
/usr/local/bin. The default is this script's own checkout. If that very program is installed
already, it changes nothing.
END
}

fail() {
    printf 'install.sh: %s\n' "$1" >&2
    exit "${2:-1}"
}

source=$(dirname "$0")/..
python=
while [ $# -gt 0 ]; do
    case $1 in
        -h | --help) usage; exit ;;
        --python) python=${2:?needs a program}; shift ;;
        -*) usage >&2; exit 2 ;;
        *) source=$1 ;;
    esac
    shift
done
home=/opt/botguard
command=/usr/local/bin/botguard

[ "$(id -u)" = 0 ] || fail "run this with sudo"
case $source in
    *.whl) [ -f "$source" ] || fail "there is no $source" 2 ;;
    *) [ -f "$source/botguard/__init__.py" ] || fail "$source is not a wheel or a checkout of botguard" 2 ;;
esac
source=$(realpath "$source")

recent() {
    # Ubuntu 22.04's python3.11 is a release candidate, which sorts before this.
    "$1" -I -c 'import sys; sys.exit(sys.version_info < (3, 11, 0, "final"))' 2> /dev/null
}

how_to_get_python() {
    # shellcheck source=/dev/null
    case $(. /etc/os-release && echo "$ID ${VERSION_ID:-}") in
        "ubuntu 2"[02]*)
            echo "sudo add-apt-repository ppa:deadsnakes/ppa && sudo apt-get install python3.12-venv" ;;
        "debian 1"[01]) echo "upgrade to Debian 12, or name another Python with --python" ;;
        debian* | ubuntu*) echo "sudo apt-get update && sudo apt-get install python3-venv" ;;
        *) echo "sudo dnf install python3.11" ;;
    esac
}

if [ -n "$python" ]; then
    recent "$python" || fail "$python is not Python 3.11 or later"
else
    for name in python3 python3.14 python3.13 python3.12 python3.11; do
        if recent "$name"; then python=$name; break; fi
    done
    [ -n "$python" ] || fail "botguard needs Python 3.11 or later. To get it: $(how_to_get_python)"
fi
if ! "$python" -I -c 'import ensurepip' 2> /dev/null; then
    package=$("$python" -I -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')
    fail "$python lacks its venv module. To get it: sudo apt-get update && sudo apt-get install $package"
fi

# Each version gets a folder of its own, so the one in use stays whole until the new one works.
mkdir -p "$home" "$(dirname "$command")"
exec 9< "$home"
flock --nonblock 9 || fail "another install.sh is running"

# What a release is built from. A checkout's path and its files' times do not count.
fingerprint=$(
    "$python" --version
    if [ -d "$source" ]; then
        cd "$source"
        find botguard deploy/systemd pyproject.toml constraints.txt -type f ! -name '*.pyc' -print0 |
            LC_ALL=C sort --zero-terminated | xargs --null sha256sum | sha256sum
    else
        sha256sum < "$source"
    fi
)
previous=$(readlink "$command" || true)
if [ "$(cat "${previous%/bin/botguard}/fingerprint" 2> /dev/null)" = "$fingerprint" ] &&
    "$command" --version > /dev/null 2>&1; then
    echo "This botguard is installed already. Nothing to change." >&2
    exit
fi

release=$(mktemp -d "$home/release-XXXXXX")
trap 'rm -rf "$release"' EXIT
trap 'exit 1' HUP INT TERM
chmod 755 "$release"

echo "Installing botguard with $("$python" --version). This takes about half a minute." >&2
"$python" -I -m venv "$release"
pip() {
    # A small host's /tmp may be in memory.
    TMPDIR=$release/build "$release/bin/python" -I -m pip --quiet --disable-pip-version-check \
        --no-cache-dir "$@" || fail "pip failed, as shown above. Nothing was changed."
}
mkdir "$release/build"
if [ -d "$source" ]; then
    pip wheel --no-deps --wheel-dir "$release/build" "$source"
    source=$(ls "$release"/build/botguard-*.whl)
fi
"$python" -I -c 'import sys, zipfile
print(zipfile.Path(sys.argv[1], "botguard/install/constraints.txt").read_text())' \
    "$source" > "$release/constraints.txt" 2> /dev/null || fail "$source is not a wheel of botguard"
pip install --only-binary :all: --constraint "$release/constraints.txt" "$source"
rm -rf "$release/build"
version=$("$release/bin/botguard" --version)
printf '%s\n' "$fingerprint" > "$release/fingerprint"

saved=$release/saved
triggers="botguard-apply.path botguard-expire.timer botguard-expire.service"

link_command() {
    ln -sfn "$release/bin/botguard" "$command.new"
    mv -f "$command.new" "$command"
}

# The files that match $patterns just now, one to a line.
changeable_files() (
    IFS='
'
    for file in $patterns; do
        if [ -f "$file" ]; then printf '%s\n' "$file"; fi
    done | LC_ALL=C sort --unique
)

log_formats() {
    changeable_files | xargs --delimiter '\n' grep -Ihs 'log_format botguard' || true
}

log_bytes() {
    stat --format %s "$own_log" 2> /dev/null || echo 0
}

put_back() {
    (cd "$saved" && find . ! -type d) | while read -r file; do
        # nginx may hold the new release's rules, and only newer files call for a reload.
        cp --archive --no-preserve timestamps --remove-destination "$saved/$file" "/$file" || exit
    done || return
    changeable_files | while read -r file; do
        [ -e "$saved$file" ] || [ -L "$saved$file" ] || rm "$file" || exit
    done
}

go_back() {
    # Nothing may cut this short, not even a terminal that has gone.
    trap '' HUP INT TERM PIPE
    set +e
    # shellcheck disable=SC2086
    systemctl stop botguard.service $triggers botguard-apply.service
    new_formats=$(log_formats)
    if [ -d "$saved" ]; then
        put_back || fail "not all was put back, so botguard is stopped. The old files are in $saved"
    fi
    rm -rf "$release"
    systemctl reset-failed botguard.service botguard-apply.service 2> /dev/null
    systemctl start botguard-apply.service
    # The old version cannot read its log's lines in another format. Your own logs have them too.
    if [ "$new_formats" != "$(log_formats)" ] && [ "$(log_bytes)" -gt "$bytes_before" ]; then
        dd if=/dev/null of="$own_log" bs=1 seek="$bytes_before" oflag=nofollow status=none
    fi
    systemctl start botguard.service || fail "the old version did not start again. $journal"
    fail "the upgrade failed, so the old one is back, with its data as it was. $journal"
}

is_still_running() {
    systemctl is-active --quiet botguard.service
    [ "$(systemctl show --value --property MainPID botguard.service)" = "$1" ]
}

upgrade() {
    # In coreutils 9.1, cp --archive --parents looks for a file's folders from here, not from /.
    cd /
    journal="See: journalctl -u botguard -u botguard-apply"
    config=$(systemctl show --value --property ExecStart botguard.service |
        sed -n 's/.* --config[ =]\([^ ]*\) .*/\1/p')
    config=${config:-/etc/botguard/botguard.toml}
    lines=$("$release/bin/python" -I -m botguard.install.upgrade "$config") ||
        fail "the new version could not start with these settings. Nothing was changed."
    own_log=$(printf '%s\n' "$lines" | head -n 1)
    patterns=$(printf '%s\n' "$lines" "$command" | tail -n +2)
    bytes_before=$(log_bytes)

    trap go_back EXIT
    # shellcheck disable=SC2086
    systemctl stop botguard.service $triggers
    # This waits for a run in progress. If the old release cannot apply rules, the new need not.
    applied=yes
    systemctl start botguard-apply.service 2> /dev/null || applied=no
    mkdir -m 700 "$saved.part"
    changeable_files | xargs --delimiter '\n' cp --archive --parents --target-directory "$saved.part"
    mv "$saved.part" "$saved"
    bytes_before=$(log_bytes)

    echo "Trying the new version for ten seconds." >&2
    link_command
    systemctl start botguard.service
    daemon=$(systemctl show --value --property MainPID botguard.service)
    sleep 10
    is_still_running "$daemon"
    systemctl start botguard-apply.service || [ "$applied" = no ]
    "$command" status --json --config "$config" > /dev/null
    is_still_running "$daemon"
    trap - EXIT
    rm -rf "$saved"
}

if systemctl is-active --quiet botguard.service 2> /dev/null; then
    upgrade
    next="The service was restarted. To refresh its units too: sudo botguard setup"
else
    trap - EXIT
    link_command
    next="Next: sudo botguard setup"
fi
# The one before is kept, as a command may still be running from it.
for old in "$home"/release-*; do
    [ "$old" = "$release" ] || [ "$old/bin/botguard" = "$previous" ] || rm -rf "$old"
done
echo "Installed $version. $next" | sed 's/, version / /' >&2
