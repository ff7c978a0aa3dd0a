# Sourced by whatever builds Rust guests. It makes `cargo` able to build for wasm32-wasip2, and gives
# all guests one target folder, so that the SDK and its macros are compiled once.

tools=${WASMILL_TOOLS:-$HOME/.cache/wasmill}
export CARGO_TARGET_DIR=$tools/guest-target
export CARGO_BUILD_TARGET=wasm32-wasip2

has_wasm_target() {
    [ -d "$(rustc --print sysroot)/lib/rustlib/$CARGO_BUILD_TARGET" ]
}

if ! has_wasm_target; then
    conda_rust=$tools/rust-1.96.0
    if [ -e "$conda_rust/installed" ] || ! rustup target add "$CARGO_BUILD_TARGET" || ! has_wasm_target; then
        if [ ! -e "$conda_rust/installed" ]; then
            if ! command -v micromamba >/dev/null; then
                echo "Rust guests need the target $CARGO_BUILD_TARGET. Install rustup or micromamba." >&2
                exit 1
            fi
            micromamba create --yes --quiet --prefix "$conda_rust" --channel conda-forge \
                rust=1.96.0 "rust-std-$CARGO_BUILD_TARGET=1.96.0"
            touch "$conda_rust/installed"
        fi
        export PATH=$conda_rust/bin:$PATH
    fi
fi
