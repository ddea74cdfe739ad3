# shellcheck shell=bash disable=SC2034,SC2154
# What ./dev installs, and how.

build_packages=(g++ cmake ninja-build ccache python3 libboost-context-dev libcli11-dev libeigen3-dev libfmt-dev nlohmann-json3-dev zlib1g-dev)
test_packages=(git procps python3-dev python3-venv shellcheck libboost-dev libgtest-dev librapidcheck-dev)
venv=$build/venv
llvm=19  # For libFuzzer and the parsers' fuzzer. Debian 12 and 13 and Ubuntu 24.04 all have it.

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    say "this needs root, and there is no sudo. As root, run: $*"
    exit 2
  fi
}

update_package_lists() {
  [[ -n ${lists_updated:-} ]] || as_root apt-get update -qq >&2
  lists_updated=1
}

can_install() {
  is_installed "$1" && return
  command -v apt-get >/dev/null || return
  update_package_lists
  apt-cache show "$1" 2>/dev/null | grep -c ^Package >/dev/null
}

install_packages() {
  if ! command -v apt-get >/dev/null; then
    say "there is no apt-get here, so these must be installed already: $*"
    return
  fi
  local package missing=()
  for package in "$@"; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]} > 0)) || return 0
  say "installing with apt-get: ${missing[*]}"
  update_package_lists
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# Where there is no ROCm, installs a stand-in (docs/guides/amd.md) and sets $hip_clang to the compiler.
install_hip() {
  local version=22 can_have=can_install
  hip_clang=
  [[ -d ${ROCM_PATH:-/opt/rocm}/include/hip ]] && return
  # Without root, only what is here already will do: the rest of the build can go on without HIP.
  if ((EUID != 0)) && ! command -v sudo >/dev/null; then can_have=is_installed; fi
  "$can_have" "clang-$version" || version=$llvm  # It does not know gfx950.
  if "$can_have" libamdhip64-dev && "$can_have" "lld-$version" && "$can_have" "clang-$version"; then
    install_packages {clang,clang-tools,lld,llvm}-"$version" libamdhip64-dev
    hip_clang=clang++-$version
  else
    say "the hip backend needs ROCm, or clang-$version and libamdhip64-dev, and neither can be had here"
  fi
}

install_llvm() {
  if ! can_install "clang-$llvm"; then
    say "the fuzzer needs Clang $llvm, and apt does not have it here. ./dev check works without"
    exit 2
  fi
  install_packages "$@"
}

install_python_packages() {
  cmp -s "$root/requirements-dev.txt" "$venv/requirements-dev.txt" && return
  say "installing with pip, into build/venv: $(xargs <"$root/requirements-dev.txt")"
  python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --requirement "$root/requirements-dev.txt"
  cp "$root/requirements-dev.txt" "$venv/"
}

# PyPI's PyTorch for Linux needs NVIDIA's libraries even on the CPU. It brings Triton.
install_torch() {
  if ! cmp -s "$root/requirements-torch.txt" "$venv/requirements-torch.txt"; then
    say "installing with pip, into build/venv: requirements-torch.txt, which takes 6 GB"
    "$venv/bin/pip" install --quiet --no-cache-dir --requirement "$root/requirements-torch.txt"
    cp "$root/requirements-torch.txt" "$venv/"
  fi
  "$venv/bin/python" -c 'import torch'  # Its tests would skip, and a skip is no pass.
}
