#!/usr/bin/env bash
# usage: pack-gpu-kit.sh BUILD KIT [PACKAGES]
# Makes the folder KIT from a finished build. It runs, wherever it is moved, with no network and no
# build, on a machine whose C and C++ runtimes are at least as new as this one's. PACKAGES is a
# folder of the Python packages that its tests need beside PyTorch. With it, the kit has the module
# on the stable ABI and BUILD/recordings, and without it the module for this build's Python.
set -euo pipefail
build=$(realpath "$1") kit=$(realpath -m "$2") packages=${3:+$(realpath "$3")}
cd "$(dirname "$0")/.."
readonly max_bytes=60000000

if [[ -e $kit ]]; then
  [[ -x $kit/run && -x $kit/bin/kernsmith ]] || { echo "$kit is there, and is no kit" >&2 && exit 1; }
  rm -r "$kit"
fi
mkdir -p "$kit"/{bin,lib,examples,python,tests}
cp scripts/run-gpu-kit.sh "$kit/run"
cp LICENSE "$kit"
cp bench/gpu/README.md "$kit/README.md"
cp examples/*.json "$kit/examples"
cp bench/peers/{suite,time_torch,torch_jobs}.py "$kit/python"
cp "$build"/bin/{kernsmith,kernsmithd,kernsmith-worker,kit_tests,bench_goals,bench_latency} "$kit/bin"
cp "$build/lib/libkernsmith-sim.so" "$kit/lib"

# To the Python tests, the kit is both the checkout and the build. The package finds the programs
# and the simulator from where its module lies.
copy_python() { tar --create --dereference --exclude=__pycache__ "${@:2}" | tar --extract -C "$1"; }
copy_python "$kit" pyproject.toml tests/{*.py,backend,kit/replay.py,python}
copy_python "$kit/python" -C python kernsmith
cp -r "$build/python/kernsmith.dist-info" bench/gpu/kit_report.py "$kit/python"
ln -s ../../bin/{kernsmith,kernsmith-worker} ../../lib/libkernsmith-sim.so "$kit/python/kernsmith"
if [[ -n $packages ]]; then
  cp "$build/python/kernsmith/_core.abi3.so" "$kit/python/kernsmith"
  cp -r "$build/recordings" "$kit"
  # pytest's colours are most of their bytes, and import as well from an archive.
  copy_python "$kit/python" -C "$packages" --exclude=./bin --exclude=./pygments .
  python3 -m zipfile --create "$kit/python/pygments.zip" "$packages/pygments"
else
  cp "$build"/python/kernsmith/_core.cpython-*.so "$kit/python/kernsmith"
fi
modules=("$kit"/python/kernsmith/_core.*.so)

# Every library that they load, but for the runtimes that any machine has.
LD_LIBRARY_PATH=$build/lib ldd "$kit"/bin/* "$kit"/lib/* "${modules[@]}" |
  awk '$2 == "=>" { print $1, $3 }' | sort -u |
  while read -r name path; do
    [[ $name =~ ^lib(c|m|z|dl|rt|pthread|gcc_s|stdc\+\+)\.so || -e $kit/lib/$name ]] ||
      cp "$path" "$kit/lib/$name"
  done
strip "$kit"/bin/* "$kit"/lib/* "${modules[@]}"
# The C++ tests and their cases, which hold PyTorch's results, are the largest part.
tar --create --gzip --file="$kit/tests.tar.gz" -C "$kit" bin/kit_tests -C "$build/tests/ops" cases
rm "$kit/bin/kit_tests"

bytes=$(du --summarize --bytes "$kit" | cut -f1)
echo "$kit: $((bytes / 1000000)) MB. Copy it to a machine with a GPU, and start ./run there."
((bytes < max_bytes)) || { echo "That is over the limit of $((max_bytes / 1000000)) MB." >&2 && exit 1; }
