# `make demo` and `make test` install what they need, and share one debug build.

export WASMILL_TOOLS ?= $(HOME)/.cache/wasmill
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
export WASMILL := $(TARGET)/debug/wasmill
# Tests share compiled components, apart from the user's own.
test suites: export WASMILL_CACHE_DIR ?= $(TARGET)/tmp/cache

LANGUAGES := rust python js go c

.PHONY: build demo test suites lint dist guests package bench

# The whole workspace, so that dependencies have the same features in every build.
build:
	cargo build --locked --workspace --bins

demo: build
	tests/demo.sh

test: build
	tests/guests/build.sh rust
	cargo test --locked --workspace --no-fail-fast
	$(MAKE) suites

suites:
	tests/run-each.sh tests/suites/*.sh

lint:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	tests/run-each.sh tests/lint/*.sh

dist:
	cargo build --locked --release --workspace --bins
	mkdir -p dist
	install --strip $(TARGET)/release/wasmill dist/wasmill

guests: build
	tests/guests/build.sh $(LANGUAGES)

package: dist
	tests/package.sh

bench: dist
	cargo build --locked --release --workspace --examples
	tests/bench/run.sh $(TARGET)/release $(BENCH)
