# Finds or installs the toolchain. Sourced by ./dev.

CACHE=$HOME/.cache/ferry
VENV=$CACHE/environment
BAZEL_VERSION=$(cat .bazelversion)
BUILDIFIER_VERSION=8.5.1
# Ferry uses Bazel's native rules on purpose: it builds with no download.
BUILDIFIER_WARNINGS=-native-cc-binary,-native-cc-library,-native-cc-test,-native-cc-common,-native-cc-info
BUILDIFIER_WARNINGS+=,-native-cc-import,-native-sh-test,-native-cc-toolchain,-native-cc-toolchain-suite
BUILD_PACKAGES=(
  clang-22 lld-22 llvm-22-dev llvm-22-tools libmlir-22-dev mlir-22-tools libzstd-dev zlib1g-dev
  libabsl-dev libprotobuf-dev protobuf-compiler libgtest-dev libgmock-dev libcli11-dev libzip-dev
  nlohmann-json3-dev libbenchmark-dev libflatbuffers-dev libxxhash-dev pkg-config clang-tidy-22
  "libstdc++-12-dev-$([[ $(uname -m) == aarch64 ]] && echo amd64 || echo arm64)-cross"
)
# Headers, libdevice and ptxas, without the gigabytes of libraries that these packages depend on.
CUDA_PACKAGES=(
  cuda-{cccl_linux-64,cudart-dev_linux-64,crt-dev_linux-64,nvvm-tools,nvcc-tools}=13.0
  libcublas-dev=13.1.0 libcufft-dev=12.0 libcusolver-dev=12.0.4 libcudnn-dev=9.20
)
# For the headers of the PJRT C API, which no other stable package has, of XLA's FFI and of cuDNN's front end. Only they
# are kept.
HEADER_WHEELS=(tensorflow-cpu==2.21.0 jaxlib==0.12.2 nvidia-cudnn-frontend==1.18.0)
MICROMAMBA_VERSION=2.3.3-0
# The newest JAX needs a newer Python than Debian's, which serves for the oldest.
PYTHON_VERSION=3.15
OLDEST_JAX=0.10.2

die() { echo "error: $*" >&2 && exit 1; }
has() { command -v "$1" >/dev/null; }

need_packages() {
  has dpkg-query || die "./dev installs Debian packages; elsewhere, install the like of these and run Bazel 7 yourself: $*"
  local missing=() package as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}" >&2
  { "${as_root[@]}" apt-get update -qq &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"; } >&2 ||
    die "packages are missing; with Debian's security updates among the sources, run as root: apt-get update && apt-get install ${missing[*]}"
}

# from_conda PREFIX SPEC...: fails when there is no conda client or it cannot install them.
from_conda() {
  local client
  client=$(command -v micromamba || command -v conda) || return 1
  echo "Installing ${*:2} from conda-forge" >&2
  "$client" create -y -q -p "$1" --override-channels -c conda-forge "${@:2}" >&2
}

# from_release FILE URL
from_release() {
  need_packages curl ca-certificates
  mkdir -p "$(dirname "$1")"
  curl -fsSL -o "$1.part" "$2" && chmod +x "$1.part" && mv "$1.part" "$1"
}

# Sets BAZEL to a command: the user's own Bazel 7, else conda-forge's, else Bazel's release.
need_bazel() {
  local prefix=$CACHE/bazel release=$CACHE/bin/bazel-$BAZEL_VERSION own
  own=$(type -P bazel || type -P bazelisk || true)
  if [[ -n $own && $("$own" --version 2>/dev/null) =~ ^bazel\ 7\.[4-9] ]]; then
    BAZEL=("$own")
  elif [[ -x $prefix/bin/bazel-real ]] || { [[ ! -x $release ]] && from_conda "$prefix" "bazel=$BAZEL_VERSION"; }; then
    # conda's wrapper splits arguments at spaces, and its helpers find their libraries from this output root only.
    BAZEL=(env "JAVA_HOME=$prefix/lib/jvm" "$prefix/bin/bazel-real" "--output_user_root=$prefix/share/bazel")
  elif [[ -x $release ]] || from_release "$release" \
    "https://github.com/bazelbuild/bazel/releases/download/$BAZEL_VERSION/bazel-$BAZEL_VERSION-linux-$(uname -m | sed s/aarch64/arm64/)"; then
    BAZEL=("$release")
  else
    die "Bazel $BAZEL_VERSION could not be fetched; put it or bazelisk on the PATH (https://bazel.build/install)"
  fi
}

# need_conda FOLDER [--no-deps] SPEC...
need_conda() {
  local prefix=$CACHE/$1 specs=("${@:2}")
  [[ $(cat "$prefix/packages" 2>/dev/null) == "${specs[*]}" ]] && return
  has micromamba || has conda || [[ -x $CACHE/bin/micromamba ]] || from_release "$CACHE/bin/micromamba" \
    "https://github.com/mamba-org/micromamba-releases/releases/download/$MICROMAMBA_VERSION/micromamba-linux-$(uname -m | sed s/x86_64/64/)" || true
  rm -rf "$prefix"
  PATH=$PATH:$CACHE/bin from_conda "$prefix" "${specs[@]}" ||
    die "$1 could not be fetched from conda-forge; put micromamba or conda on the PATH"
  echo "${specs[*]}" >"$prefix/packages"
}

need_system_python() { python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv; }

need_cuda() { need_conda cuda --no-deps "${CUDA_PACKAGES[@]}"; }

need_wheel_headers() {
  local prefix=$CACHE/wheels download=$CACHE/wheels/download
  local headers=(tensorflow/include/xla/{backends/profiler/plugin/profiler_c_api,pjrt/c/pjrt_c_api{,_{ffi,layouts,profiler,stream}_extension}}.h)
  [[ $(cat "$prefix/packages" 2>/dev/null) == "${HEADER_WHEELS[*]} ${headers[*]}" ]] && return
  need_packages unzip
  need_system_python
  echo "Taking headers from ${HEADER_WHEELS[*]}" >&2
  rm -rf "$prefix"
  { python3 -m venv "$download" &&
    "$download/bin/pip" download -q --disable-pip-version-check --no-cache-dir --no-deps --only-binary :all: \
      --python-version 3.13 --platform manylinux_2_27_x86_64 -d "$download" "${HEADER_WHEELS[@]}" &&
    unzip -q "$download"/tensorflow*.whl -d "$prefix" "${headers[@]}" &&
    unzip -q "$download"/jaxlib*.whl -d "$prefix" 'jaxlib/include/xla/ffi/api/*' &&
    unzip -q "$download"/nvidia_cudnn_frontend*.whl -d "$prefix/cudnn" 'include/*' &&
    unzip -qj "$download"/nvidia_cudnn_frontend*.whl -d "$prefix/cudnn" '*/licenses/LICENSE.txt'; } >&2 ||
    die "${HEADER_WHEELS[*]}, whose headers Ferry needs, could not be fetched from PyPI"
  rm -rf "$download"
  echo "${HEADER_WHEELS[*]} ${headers[*]}" >"$prefix/packages"
}

need_static_libraries() {
  local prefix=$CACHE/static versions
  versions=$(dpkg-query -W libabsl-dev libprotobuf-dev)
  [[ $(cat "$prefix/packages" 2>/dev/null) == "$versions" ]] && return
  need_packages dpkg-dev
  echo "Building Abseil and Protocol Buffers from Debian's sources" >&2
  rm -rf "$prefix" && mkdir -p "$prefix"
  tools/build/static_libraries.sh "$prefix" >&2 || die "Debian's sources of abseil and protobuf could not be fetched and built"
  echo "$versions" >"$prefix/packages"
}

bazel() {
  need_packages "${BUILD_PACKAGES[@]}"
  need_static_libraries
  need_wheel_headers
  need_cuda
  need_conda dlpack --no-deps dlpack=1.3 # Debian's is older than 1.0
  need_bazel
  "${BAZEL[@]}" "$@"
}

need_buildifier() {
  for BUILDIFIER in "$(type -P buildifier)" "$CACHE/buildifier/bin/buildifier"; do
    [[ -x $BUILDIFIER ]] && return
  done
  from_conda "$CACHE/buildifier" "buildifier=$BUILDIFIER_VERSION" || from_release "$BUILDIFIER" \
    "https://github.com/bazelbuild/buildtools/releases/download/v$BUILDIFIER_VERSION/buildifier-linux-$(dpkg --print-architecture)" ||
    die "buildifier could not be fetched; put it on the PATH (https://github.com/bazelbuild/buildtools/releases)"
}

need_python() {
  local wanted=tools/build/requirements.txt
  cmp -s "$wanted" "$VENV/requirements.txt" && return
  need_conda python "python=$PYTHON_VERSION"
  echo "Installing $wanted into $VENV" >&2
  { "$CACHE/python/bin/python" -m venv --clear "$VENV" && "$VENV/bin/pip" install -q -r "$wanted"; } >&2 ||
    die "the packages of $wanted could not be installed from PyPI"
  cp "$wanted" "$VENV/requirements.txt"
}
