# Sourced by whatever builds Rust guests. It makes `cargo` build components, and gives all guests one
# target folder, so that the SDK and its macros are compiled once.

tools=${WASMILL_TOOLS:-$HOME/.cache/wasmill}
conda_rust=$tools/rust-1.96.0
export CARGO_TARGET_DIR=$tools/guest-target
export CARGO_BUILD_TARGET=wasm32-wasip2

has_wasm_target() {
    [ -d "$(rustc --print sysroot)/lib/rustlib/$CARGO_BUILD_TARGET" ]
}

if ! has_wasm_target && { [ -e "$conda_rust/installed" ] || ! rustup target add "$CARGO_BUILD_TARGET"; }; then
    # conda-forge has no WASI target. The bare one makes components too, given the linker for them.
    export CARGO_BUILD_TARGET=wasm32-unknown-unknown
    export CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_LINKER=wasm-component-ld
    if [ ! -e "$conda_rust/installed" ]; then
        if ! command -v micromamba >/dev/null; then
            echo "Rust guests need a WebAssembly target. Install rustup or micromamba." >&2
            exit 1
        fi
        micromamba create --yes --quiet --prefix "$conda_rust" --channel conda-forge \
            rust=1.96.0 "rust-std-$CARGO_BUILD_TARGET=1.96.0" >&2
        touch "$conda_rust/installed"
    fi
    export PATH=$conda_rust/bin:$PATH
fi
