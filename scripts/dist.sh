#!/usr/bin/env bash
# Builds one archive a platform, and their checksums. "make dist" runs it.
#
#   scripts/dist.sh DIR VERSION OS/ARCH...
set -euo pipefail

mkdir -p "$1"
output_directory=$(cd "$1" && pwd)
version=$2
cd "$(dirname "${BASH_SOURCE[0]}")/.."
staging_directory=$(mktemp -d)
trap 'rm -rf "$staging_directory"' EXIT

# The files must not keep the builder's user ID when root unpacks them.
if tar --version | grep -q GNU; then
	owner_flags=(--owner 0 --group 0 --numeric-owner)
else
	owner_flags=(--uid 0 --gid 0 --numeric-owner --no-xattrs --no-mac-metadata)
fi

archives=()
for platform in "${@:3}"; do
	name=pgsteel-$version-${platform/\//-}
	GOOS=${platform%/*} GOARCH=${platform#*/} make --silent build VERSION="$version" BINARY="$staging_directory/$name/pgsteel"
	cp -R LICENSE CHANGELOG.md deploy docs sql "$staging_directory/$name"
	tar -c -z -f "$output_directory/$name.tar.gz" "${owner_flags[@]}" -C "$staging_directory" "$name"
	archives+=("$name.tar.gz")
	echo "$output_directory/$name.tar.gz"
done

cd "$output_directory"
if command -v sha256sum >/dev/null; then
	sha256sum "${archives[@]}"
else
	shasum -a 256 "${archives[@]}"
fi >SHA256SUMS
