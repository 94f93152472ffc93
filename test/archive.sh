#!/bin/sh
# Usage: test/archive.sh BIN
# Makes the archive, and runs the main job from it with no library but its own and the C and C++
# run times.
set -eu

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
archive=$(GZIP_LEVEL=1 "$(dirname "$0")/../scripts/dist" "$1" "$work/dist")
root=$work/root
mkdir -p "$root/usr/local"
tar --extract --file "$archive" --strip-components 1 --directory "$root/usr/local"
cd "$root/usr/local"
for file in bash-completion/completions/runnel zsh/site-functions/_runnel-opt \
    fish/vendor_completions.d/runnel.fish doc/runnel/README.md doc/runnel/docs/tutorial.md; do
    test -s "share/$file"
done
grep -A 5 '^==== egg ' share/doc/runnel/licences/rust-crates | grep -q Copyright

foreign=$(ldd bin/runnel bin/runnel-opt | grep ' => ' | grep -v " => $root/" |
    grep -Ev '^\s(libc|libm|libdl|librt|libpthread|libgcc_s|libstdc\+\+)\.so' || true)
[ -z "$foreign" ] || { echo "The archive needs the machine to have: $foreign" >&2 && exit 1; }

env -i bin/runnel run share/doc/runnel/examples/gauss_matvec.mlir --random-inputs \
    --memory-limit 256MiB | grep '^result0: tensor<100000xf32>$'
env -i bin/runnel-opt share/doc/runnel/examples/low_rank.mlir --stablehlo-to-ein >/dev/null
