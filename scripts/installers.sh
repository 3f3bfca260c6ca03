# shellcheck shell=bash disable=SC2154
# The ways in which tool.sh installs a program. Each fails quietly if its package manager is missing.

has_command() { command -v "$1" >/dev/null; }

# install_from_conda PREFIX SPEC
install_from_conda() {
	has_command micromamba || return
	rm -rf "${1:?}"
	micromamba create --quiet --yes --prefix "$1" --channel conda-forge "$2" && return
	rm -rf "${1:?}"
	return 1
}

# install_from_homebrew FORMULA
install_from_homebrew() { has_command brew && brew install "$1"; }

# install_from_go DIR [FLAG...] PACKAGE@VERSION
install_from_go() { GOBIN=$tools/$1/bin go install "${@:2}"; }

# install_from_npm DIR PACKAGE@VERSION
install_from_npm() {
	provide_tool node
	rm -rf "${tools:?}/$1" && mkdir -p "$tools/$1" &&
		npm install --prefix "$tools/$1" --no-save --no-audit --no-fund --ignore-scripts "$2"
}

# install_from_debian PACKAGE...
install_from_debian() {
	has_command apt-get && [[ $EUID -eq 0 ]] && apt-get -qq update &&
		DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "$@" >/dev/null
}

# unpack_debian PACKAGE unpacks it, and what it needs that the system lacks, into .tools/debian.
# It keeps package lists of its own, so it needs no rights.
unpack_debian() (
	has_command apt-get && work=$(mktemp -d) || exit
	trap 'rm -rf "$work"' EXIT
	apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o Debug::NoLocking=true)
	chmod 755 "$work" && mkdir -p "$work"/{lists,archives}/partial "$tools/debian" && cd "$work" && "${apt[@]}" update &&
		packages=$("${apt[@]}" install --simulate --no-install-recommends "$1" | awk '$1 == "Inst" { print $2 }') &&
		xargs "${apt[@]}" -o APT::Sandbox::User="$(id -un)" download <<<"$packages" || exit
	for archive in ./*.deb; do
		dpkg-deb --extract "$archive" "$tools/debian" || exit
	done
)

# use_unpacked_libraries lets the programs of unpack_debian find their libraries.
use_unpacked_libraries() {
	local dir
	for dir in "$tools"/debian/{usr/,}lib/*-linux-*; do
		if [[ -d $dir && :${LD_LIBRARY_PATH:-}: != *":$dir:"* ]]; then
			export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$dir
		fi
	done
}

# install_deno_from_npm links the program itself, since the package's launcher would intercept its signals.
install_deno_from_npm() {
	install_from_npm deno "deno@$deno_version" && mkdir "$tools/deno/bin" &&
		(cd "$tools/deno/bin" && ln -s ../node_modules/@deno/*/deno deno)
}
