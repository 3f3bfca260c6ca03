#!/usr/bin/env bash
# Finds each named tool, installs it if it is missing, and runs a command with them all on PATH.
#
#   scripts/tool.sh TOOL... [-- COMMAND...]
#
# TOOL is postgres (any from 14 on), pg14 to pg18, deno, node, node-postgres, goose, pgbouncer, locales, gcc or
# golangci-lint. All goes into .tools/, except Homebrew's packages and, as root, Debian's PostgreSQL and Node.js,
# and pg14 to pg18. A server does not run as root, and its user may not reach .tools/, so those go into /var/cache/pgsteel.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=$root/.tools
servers=$tools
[[ $EUID -ne 0 ]] || servers=/var/cache/pgsteel
deno_version=2.8
goose_version=3.30.2
lint_version=2.12.2
node_postgres_version=8.23.1

# shellcheck source=scripts/installers.sh
source "$root/scripts/installers.sh"

die() {
	echo "tool.sh: $*" >&2
	exit 1
}

# find_usable_directory PROGRAM PATTERN DIR... prints the first DIR where the program's version matches.
find_usable_directory() {
	local program=$1 pattern=$2 dir
	shift 2
	for dir; do
		if [[ -x $dir/$program && $("$dir/$program" --version 2>/dev/null) =~ $pattern ]]; then
			echo "$dir"
			return
		fi
	done
	return 1
}

# find_locale_sources DIR... prints the first DIR that has the sources of locales.
find_locale_sources() {
	local dir
	for dir; do
		[[ -f $dir/locales/de_DE ]] && echo "$dir" && return
	done
	return 1
}

# find_on_path PROGRAM prints the directory that holds it, if any.
find_on_path() {
	local path
	if path=$(command -v "$1"); then dirname "$path"; fi
}

locate_postgres() {
	local supported='\(PostgreSQL\) (1[4-9]|[2-9][0-9])'
	if [[ -n ${PGSTEEL_PG_BIN:-} ]]; then
		find_usable_directory initdb "$supported" "$PGSTEEL_PG_BIN"
		return
	fi
	find_usable_directory postgres "$supported" "$(pg_config --bindir 2>/dev/null)" /usr/lib/postgresql/*/bin /usr/pgsql-*/bin \
		{/opt/homebrew,/usr/local,/home/linuxbrew/.linuxbrew}/opt/postgresql*/bin "$(find_on_path postgres)" \
		"$servers"/pg{18,17,16,15,14}/bin "$tools"/debian/usr/lib/postgresql/*/bin
}

# locate_tool TOOL prints the directory of a working copy.
locate_tool() {
	case $1 in
	postgres) locate_postgres ;;
	pg1[4-8]) find_usable_directory postgres "\) ${1#pg}" "$servers/$1/bin" "/usr/lib/postgresql/${1#pg}/bin" "/usr/pgsql-${1#pg}/bin" \
		{/opt/homebrew,/usr/local}/opt/postgresql@"${1#pg}"/bin ;;
	deno) find_usable_directory deno '^deno 2\.([89]|[1-9][0-9])' "$tools/deno/bin" "$(find_on_path deno)" ;;
	node) find_usable_directory npm . "$(find_on_path npm)" || find_usable_directory node . "$tools/node/bin" ;;
	node-postgres) [[ -f $tools/$1/node_modules/pg/package.json ]] && echo "$tools/$1/node_modules" ;;
	goose) find_usable_directory goose "v$goose_version" "$tools/goose/bin" ;;
	pgbouncer) find_usable_directory pgbouncer PgBouncer "$(find_on_path pgbouncer)" /usr/sbin "$tools/debian/usr/sbin" ;;
	# The sources from which tests compile locales. Those tests run only on Linux.
	locales) [[ $(uname) != Linux ]] && echo none || find_locale_sources /usr/share/i18n "$tools/debian/usr/share/i18n" ;;
	gcc) find_usable_directory gcc . "$(find_on_path gcc)" "$tools/gcc/bin" ;;
	# conda-forge's build does not know its version.
	golangci-lint) find_usable_directory "$1" . "$tools/$1-$lint_version/bin" || find_usable_directory "$1" "version $lint_version " "$(find_on_path "$1")" ;;
	*) return 1 ;;
	esac
}

# try_installer TOOL INSTALLER... succeeds if the installer leaves a working copy.
try_installer() {
	local tool=$1
	shift
	"$@" >&2 && use_unpacked_libraries && locate_tool "$tool" >/dev/null
}

install_tool() {
	case $1 in
	postgres)
		[[ -z ${PGSTEEL_PG_BIN:-} ]] || die "PGSTEEL_PG_BIN=$PGSTEEL_PG_BIN holds no PostgreSQL server of version 14 or later"
		try_installer "$1" install_from_debian postgresql || try_installer "$1" install_from_conda "$servers/pg17" postgresql=17 ||
			try_installer "$1" install_from_homebrew postgresql@17 || try_installer "$1" unpack_debian postgresql ||
			die "install PostgreSQL 14 or later, or set PGSTEEL_PG_BIN to its bin directory"
		;;
	pg1[4-8])
		try_installer "$1" install_from_conda "$servers/$1" "postgresql=${1#pg}" || try_installer "$1" install_from_homebrew "postgresql@${1#pg}" ||
			die "install PostgreSQL ${1#pg}, or micromamba to get it from conda-forge"
		;;
	deno)
		try_installer "$1" install_from_conda "$tools/deno" "deno=$deno_version" || try_installer "$1" install_deno_from_npm ||
			die "install Deno $deno_version or later"
		;;
	node)
		try_installer "$1" install_from_conda "$tools/node" nodejs || try_installer "$1" install_from_homebrew node || try_installer "$1" install_from_debian nodejs npm ||
			die "install Node.js and npm (sudo apt-get install nodejs npm), or micromamba"
		;;
	node-postgres)
		try_installer "$1" install_from_npm "$1" "pg@$node_postgres_version" || die "npm could not install node-postgres"
		;;
	goose)
		try_installer "$1" install_from_go goose -tags no_azuresql,no_clickhouse,no_libsql,no_mssql,no_mysql,no_sqlite3,no_vertica,no_ydb \
			"github.com/pressly/goose/v3/cmd/goose@v$goose_version" || die "go could not install goose"
		;;
	pgbouncer)
		# Installing Debian's package would start a pooler on the machine.
		try_installer "$1" unpack_debian pgbouncer || try_installer "$1" install_from_homebrew pgbouncer || die "install PgBouncer"
		;;
	locales)
		try_installer "$1" unpack_debian locales || die "install the sources of glibc's locales"
		;;
	gcc)
		try_installer "$1" install_from_debian gcc libc6-dev || try_installer "$1" install_from_conda "$tools/gcc" gcc ||
			die "install a C compiler, which Go's race detector needs"
		;;
	golangci-lint)
		try_installer "$1" install_from_conda "$tools/$1-$lint_version" "golangci-lint=$lint_version" ||
			try_installer "$1" install_from_go "$1-$lint_version" "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$lint_version" ||
			die "install golangci-lint $lint_version"
		;;
	*) die "unknown tool '$1'" ;;
	esac
}

# provide_tool TOOL puts the tool on PATH, or where node looks for modules, or localedef for sources.
provide_tool() {
	local dir
	if ! dir=$(locate_tool "$1"); then
		echo "tool.sh: installing $1" >&2
		install_tool "$1"
		dir=$(locate_tool "$1")
	fi
	case $1 in
	node-postgres) export NODE_PATH=$dir ;;
	locales) export I18NPATH=$dir ;;
	*) [[ :$PATH: == *":$dir:"* ]] || export PATH=$dir:$PATH ;;
	esac
	case $1 in postgres | pg1[4-8]) export PGSTEEL_PG_BIN=$dir ;; esac
}

use_unpacked_libraries
while [[ $# -gt 0 && $1 != -- ]]; do
	provide_tool "$1"
	shift
done
[[ $# -le 1 ]] || exec "${@:2}"
