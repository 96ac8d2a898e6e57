#!/usr/bin/env bash
# Builds the images that the container tests run, from Debian's packages, so that the tests need no registry.
# It builds only what is missing or was built by another version of this file. Building needs root and debootstrap.
set -euo pipefail
umask 022
PATH=$PATH:/usr/sbin:/sbin

SUITE=bookworm
MAJOR=15
PYTHON=casereplay-test-python
POSTGRES=casereplay-test-postgres
RECIPE=$(cksum <"$0" | cut -d' ' -f1)
SEARCH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

fail() {
  echo "$*" >&2
  exit 1
}

current() {
  [[ $(docker image inspect --format '{{index .Config.Labels "casereplay-test.recipe"}}' "$1" 2>/dev/null) == "$RECIPE" ]]
}

# Unpacking takes seconds where installing takes minutes, and no package's set-up script matters to the tests.
unpack() {
  grep -E "$@" "$work/packages" | xargs -d '\n' -P 4 -I{} dpkg-deb --extract "$work/debs/{}" "$root"
}

import() {
  local name=$1
  shift
  tar -C "$root" --exclude=./usr/share/{doc,man,info,locale,i18n} -c . |
    docker import --change "LABEL casereplay-test.recipe=$RECIPE" "$@" - "$name" >/dev/null
  echo "Built $name."
}

make_base() {
  local only_postgres='postgresql-|locales_|libicu'
  local unused='libllvm|libz3|libperl|perl_|perl-modules|apt_|libapt|e2fsprogs'
  unpack -v "^($only_postgres|$unused)"
  cp "$root/usr/share/base-passwd/passwd.master" "$root/etc/passwd"
  cp "$root/usr/share/base-passwd/group.master" "$root/etc/group"
  chmod 1777 "$root/tmp"
}

make_python() {
  # Under a read-only root, Python would compile these again at every start.
  chroot "$root" python3 -c 'import concurrent.futures.thread, hashlib, http.server, json, subprocess, urllib.request'
  import $PYTHON --change "ENV PATH=$SEARCH LANG=C.UTF-8"
}

# As the official image: a locale that does not sort by code point, a declared volume, a start as root,
# and a first server that listens on no port while the database is made.
make_postgres() {
  unpack "^(postgresql-(client-)?$MAJOR|locales_|libicu)"
  rm -r "$root"/usr/lib/python3* "$root"/usr/bin/python3* "$root/usr/lib/postgresql/$MAJOR"/lib/{bitcode,llvmjit*} -f
  echo 'postgres:x:999:999::/var/lib/postgresql:/bin/bash' >>"$root/etc/passwd"
  echo 'postgres:x:999:' >>"$root/etc/group"
  install -d -o 999 -g 999 -m 1777 "$root"/var/lib/postgresql{,/data} "$root/var/run/postgresql"
  mkdir -p "$root/usr/lib/locale" "$root/usr/local/bin"
  chroot "$root" localedef -i en_US -c -f UTF-8 en_US.UTF-8
  echo "listen_addresses = '*'" >>"$root/usr/share/postgresql/$MAJOR/postgresql.conf.sample"
  cat >"$root/usr/local/bin/docker-entrypoint.sh" <<'ENTRY'
#!/bin/bash
set -euo pipefail
[[ $1 != -* ]] || set -- postgres "$@"
[[ $1 == postgres ]] || exec "$@"
mkdir -p "$PGDATA"
chmod 700 "$PGDATA"
if ((EUID == 0)); then
  chown postgres "$PGDATA"
  exec setpriv --reuid postgres --regid postgres --init-groups "$0" "$@"
fi
if [[ ! -s $PGDATA/PG_VERSION ]]; then
  user=${POSTGRES_USER:-postgres}
  database=${POSTGRES_DB:-$user}
  initdb --username="$user" --pwfile=<(echo "${POSTGRES_PASSWORD:?is not set}") ${POSTGRES_INITDB_ARGS:-}
  echo "host all all all ${POSTGRES_HOST_AUTH_METHOD:-scram-sha-256}" >>"$PGDATA/pg_hba.conf"
  pg_ctl --wait --options "$(printf '%q ' "${@:2}" -c listen_addresses=)" start
  [[ $database == postgres ]] || createdb --username="$user" "$database"
  pg_ctl --wait --mode fast stop
fi
exec "$@"
ENTRY
  chmod +x "$root/usr/local/bin/docker-entrypoint.sh"
  import $POSTGRES \
    --change "ENV PATH=$SEARCH:/usr/lib/postgresql/$MAJOR/bin LANG=en_US.utf8 PG_MAJOR=$MAJOR" \
    --change 'ENV PGDATA=/var/lib/postgresql/data' --change 'VOLUME /var/lib/postgresql/data' \
    --change 'ENTRYPOINT ["docker-entrypoint.sh"]' --change 'CMD ["postgres"]' --change 'EXPOSE 5432'
}

docker version >/dev/null || fail "The container tests need a Docker engine. Start one, or set DOCKER_HOST."
current $PYTHON && current $POSTGRES && exit

((EUID == 0)) || fail "Building the test images needs root. Run \`sudo $0\` once."
command -v debootstrap >/dev/null || fail "Building the test images needs debootstrap. Install that package."
# Test processes may all ask at once. One builds, and the others then find nothing to do.
exec 9<"$0"
flock 9
current $PYTHON && current $POSTGRES && exit

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
mkdir "$root"
debootstrap --download-only --variant=minbase --include="python3,postgresql-$MAJOR" $SUITE "$work/fetched" \
  >"$work/log" 2>&1 || fail "debootstrap failed: $(tail "$work/log")"
mv "$work/fetched/var/cache/apt/archives" "$work/debs"
find "$work/debs" -name '*.deb' -printf '%f\n' >"$work/packages"

make_base
current $PYTHON || make_python
current $POSTGRES || make_postgres
