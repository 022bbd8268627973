#!/usr/bin/env bash
# Installs whatever is missing of one group of dependencies. The Makefile sets KERNSMITH_TOOLS and
# KERNSMITH_VENV.
#
#   compilers    the C++ toolchain and libraries; prints the compiler, if g++ is too old
#   nvrtc        NVRTC; prints its folder
#   test-tools   the Python environment and the linters
#   llama-cpp    llama-cpp-python, for the benchmarks and the slow tests
#   quantisers   the quantisation libraries, for the slow tests
#   oldest-torch a second environment, with the oldest PyTorch that is supported
#   kit-packages the Python packages that the GPU kit carries; prints their folder
#   fuzz-tools   clang++, with libFuzzer and the sanitizers
set -euo pipefail
cd "$(dirname "$0")/.."

# The linters' verdicts change between major versions. From 21, clang-tidy skips system headers.
readonly llvm=22

die() {
  echo "install.sh: $*" >&2
  exit 1
}

have() { command -v "$1" >/dev/null; }

apt_get() {
  local sudo=()
  if ((EUID != 0)); then
    have sudo || die "this needs root or sudo: apt-get $*"
    sudo=(sudo)
  fi
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get --quiet=2 "$@" >&2
}

refresh_apt() {
  [[ -v refreshed ]] || apt_get update
  refreshed=1
}

need_packages() {
  # On other distributions, CMake names whatever is missing.
  have apt-get || return 0
  local package missing=()
  for package; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>&1) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  refresh_apt
  apt_get install --yes --no-install-recommends "${missing[@]}"
}

make_venv() {
  [[ -x $1/bin/pip ]] && return
  need_packages python3-venv ca-certificates
  python3 -m venv "$1" >&2
}

install_compilers() {
  need_packages g++ cmake ninja-build ccache libcli11-dev libfmt-dev libsqlite3-dev libxxhash-dev \
    libboost-dev libeigen3-dev nlohmann-json3-dev libbenchmark-dev libgmock-dev libgtest-dev \
    librapidcheck-dev libminizip-dev rapidjson-dev zlib1g-dev
  local version
  if have apt-get && version=$(g++ -dumpversion) && ((${version%%.*} < 12)); then
    need_packages g++-12
    echo g++-12
  fi
}

# Prints the folder of the first NVRTC that is of the given major version or, from 12, older.
find_nvrtc() {
  local folder major
  for folder in "${KERNSMITH_NVRTC_DIR:-}" "${CUDA_HOME:-/usr/local/cuda}/lib64" \
    "/usr/lib/$(uname -m)-linux-gnu" "$KERNSMITH_TOOLS"/nvrtc/lib/python*/site-packages/nvidia/*/lib; do
    for ((major = $1; major >= 12; major--)); do
      [[ -e $folder/libnvrtc.so.$major ]] && echo "$folder" && return
    done
  done
  return 1
}

install_nvrtc() {
  # A driver before 580 cannot load what CUDA 13 compiles.
  local driver major=13 wheels=(nvidia-cuda-{nvrtc,runtime,crt,cccl}'==13.*')
  if driver=$(cat /sys/module/nvidia/version 2>/dev/null) && ((${driver%%.*} < 580)); then
    major=12 wheels=(nvidia-cuda-{nvrtc,runtime,nvcc,cccl}-cu12)
  fi
  find_nvrtc $major && return
  echo "Installing NVRTC and CUDA's headers from NVIDIA's wheels, in $KERNSMITH_TOOLS/nvrtc" >&2
  make_venv "$KERNSMITH_TOOLS/nvrtc"
  "$KERNSMITH_TOOLS/nvrtc/bin/pip" install --quiet "${wheels[@]}" >&2
  find_nvrtc $major || die "${wheels[0]} holds no libnvrtc.so.$major"
}

install_python() {
  local installed=$KERNSMITH_VENV/installed-requirements.txt
  cmp --silent tests/requirements.txt "$installed" && return
  echo "Installing the tests' Python packages, in $KERNSMITH_VENV" >&2
  need_packages python3-dev
  make_venv "$KERNSMITH_VENV"
  "$KERNSMITH_VENV/bin/pip" install --quiet --requirement tests/requirements.txt
  cp tests/requirements.txt "$installed"
}

# In a folder of their own, because transformers is slower to import where it finds them, and
# without their dependencies, so that they cannot change the version of PyTorch.
install_quantisers() {
  local folder=$KERNSMITH_VENV/quantisers list=tests/formats/requirements.txt
  cmp --silent $list "$folder/requirements.txt" && return
  echo "Installing the quantisation libraries, in $folder" >&2
  rm -rf "$folder"
  BUILD_CUDA_EXT=0 DISABLE_CUDA=1 "$KERNSMITH_VENV/bin/pip" install --quiet --no-deps \
    --target "$folder" --requirement $list
  cp $list "$folder/requirements.txt"
}

# Leaves clang-format and clang-tidy in the Python environment's bin folder: links to the
# distribution's where it has this version, and wheels elsewhere.
install_linters() {
  local tool
  for tool in clang-format clang-tidy; do
    [[ $("$KERNSMITH_VENV/bin/$tool" --version 2>&1) == *"version $llvm."* ]] && continue
    if ! have "$tool-$llvm" && have apt-get; then
      refresh_apt
      apt-cache show "$tool-$llvm" &>/dev/null && need_packages "$tool-$llvm"
    fi
    rm -f "$KERNSMITH_VENV/bin/$tool"
    if have "$tool-$llvm"; then
      ln -s "$(command -v "$tool-$llvm")" "$KERNSMITH_VENV/bin/$tool"
    else
      "$KERNSMITH_VENV/bin/pip" install --quiet --force-reinstall "$tool==$llvm.*"
    fi
  done
}

# Built for this processor, which takes minutes: the packaged builds lack its vector instructions.
install_llama_cpp() {
  local folder=$KERNSMITH_VENV/llama-cpp version=0.3.38
  [[ -d $folder/llama_cpp_python-$version.dist-info ]] && return
  echo "Building llama.cpp, in $folder" >&2
  rm -rf "$folder"
  CMAKE_ARGS=-DGGML_NATIVE=ON "$KERNSMITH_VENV/bin/pip" install --quiet --no-deps --no-cache-dir \
    --no-binary llama-cpp-python --target "$folder" "llama-cpp-python==$version" diskcache
}

# PyTorch's CUDA libraries, which are gigabytes, are shared with the first environment.
install_oldest_torch() {
  local venv=$KERNSMITH_TOOLS/oldest-torch list=tests/requirements-oldest-torch.txt version
  version=$(sed -n 's/^torch = .*"torch>=\([0-9.]*\)".*/\1/p' pyproject.toml)
  [[ $(cat "$venv/installed.txt" 2>/dev/null) == "$version $OLDEST_TORCH_PYTHON $(<$list)" ]] && return
  echo "Installing PyTorch $version, in $venv" >&2
  "$OLDEST_TORCH_PYTHON" -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --requirement $list
  "$venv/bin/pip" install --quiet --no-deps "torch==$version.*"
  ln -s "$KERNSMITH_VENV"/lib/python*/site-packages/nvidia "$venv"/lib/python*/site-packages/
  echo "$version $OLDEST_TORCH_PYTHON $(<$list)" >"$venv/installed.txt"
}

install_kit_packages() {
  local folder=$KERNSMITH_TOOLS/kit-packages-$KIT_PYTHON_VERSION
  [[ -d $folder ]] || "$KERNSMITH_VENV/bin/pip" install --quiet --no-compile --target "$folder" \
    --python-version "$KIT_PYTHON_VERSION" --only-binary :all: \
    expecttest nanobind-backend pytest pytest-xdist >&2
  echo "$folder"
}

install_fuzz_tools() {
  have clang++ || need_packages clang
  have llvm-symbolizer || need_packages llvm
  have python3 || need_packages python3
  # Older distributions have no such package, and give these libraries with the compiler.
  compgen -G "$(clang++ -print-resource-dir)/lib/*/libclang_rt.fuzzer*" >/dev/null ||
    need_packages libclang-rt-dev
}

case ${1:-} in
  compilers) install_compilers ;;
  nvrtc) install_nvrtc ;;
  test-tools)
    have pkg-config || need_packages pkg-config
    have curl || need_packages curl
    install_python
    install_linters
    ;;
  oldest-torch) install_oldest_torch ;;
  kit-packages) install_kit_packages ;;
  quantisers) install_quantisers ;;
  llama-cpp) install_llama_cpp ;;
  fuzz-tools) install_fuzz_tools ;;
  *) die "usage: install.sh compilers|nvrtc|test-tools|quantisers|llama-cpp|oldest-torch|kit-packages|fuzz-tools" ;;
esac
