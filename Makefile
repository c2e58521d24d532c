PREFIX ?= /usr/local
VENV := .tools/venv/bin
NODE_TOOLS := tests/node_modules/.bin
# The product, and the two tools whose dependencies stay out of its lock file.
CARGO_WORKSPACES := . bench ffi/header

export CARGO_TARGET_DIR := $(CURDIR)/target
export PATH := $(PATH):$(CURDIR)/.tools/valgrind/bin:$(CURDIR)/$(VENV)

.NOTPARALLEL:
.PHONY: build tools demo test test-rust test-outside test-python test-node lint lint-rust lint-python lint-node \
	soak fuzz bench dist install check-install clean

build:
	tests/fixture/build

tools:
	scripts/tools python node

demo:
	tests/fixture/python/build
	$(VENV)/python examples/demo/client.py

test: test-rust test-outside test-python test-node

test-rust:
	scripts/with-postgres cargo test --locked --workspace -- --include-ignored
	cargo test --locked --manifest-path bench/Cargo.toml -p bench-driver

test-outside: tools build
	scripts/tools valgrind postgres nginx go
	cargo build --locked --manifest-path ffi/header/Cargo.toml
	cargo build --locked --workspace --example fixture-axum
	$(VENV)/pytest tests -n 3

test-python: tools build
	$(VENV)/pytest bindings-python/tests -n 2

test-node: tools build
	node --test --test-timeout=180000 --test-reporter=tap bindings-node/test/*.test.mjs

lint: lint-rust lint-python lint-node

lint-rust:
	set -e; for workspace in $(CARGO_WORKSPACES); do \
		cargo fmt --manifest-path $$workspace/Cargo.toml --all --check; \
		cargo clippy --manifest-path $$workspace/Cargo.toml --locked --workspace --all-targets -- -D warnings; \
	done
	cargo clippy --locked -p trunnion --no-default-features -- -D warnings

lint-python: tools
	$(VENV)/ruff check .
	$(VENV)/ruff format --check .
	$(VENV)/mypy --config-file bindings-python/pyproject.toml bindings-python/python

lint-node: tools
	$(NODE_TOOLS)/eslint .
	$(NODE_TOOLS)/tsc --project bindings-node --noEmit

soak: tools build
	scripts/tools postgres nginx
	scripts/check-platforms
	scripts/soak

fuzz:
	scripts/fuzz

bench: build
	bench/run

dist: tools
	PATH="$(CURDIR)/$(VENV):$$PATH" scripts/dist

install:
	DESTDIR="$(DESTDIR)" scripts/install-c "$(PREFIX)"

check-install: dist
	scripts/smoke-dist dist
	$(VENV)/pytest tests/packaging/check_install.py

clean:
	rm -rf target dist .tools tests/node_modules bench/node_modules bindings-node/dist bindings-node/*.node
