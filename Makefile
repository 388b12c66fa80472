# `make demo` and `make test` set up all that they need. They ask for root, through sudo, only to install a missing
# system package.
BIN := .venv/bin
# Every install takes the versions in the lock file, so that developers, CI and the Docker image run the same code.
LOCKED := --quiet --disable-pip-version-check --constraint requirements.lock
OTEL_SDK := opentelemetry-exporter-otlp-proto-grpc opentelemetry-exporter-otlp-proto-http
DOCKER_PYTHON := $(shell sed -n 's/^FROM python:\([0-9]*\.[0-9]*\).*/\1/p' Dockerfile)
DOCKER_VENV := .venv/docker-python$(DOCKER_PYTHON)

.PHONY: demo test test-docker-python test-large-stores lint lock bench

demo: .venv/installed
	@scripts/need redis-server
	@rm -rf examples/java/out examples/java/.shardmill
	$(BIN)/shardmill run examples/java/job.yaml
	@for folder in examples/java/out/*/; do printf '\nThe first event in %s\n' $$folder; cat $$folder*.jsonl | head -n 1; done

test: .venv/installed-dev .venv/sls-sdk/installed .venv/otel-sdk/installed
	@scripts/need redis-server postgresql prometheus mariadb-server chromium openssl gcc libc6-dev logrotate rsync rsyslog systemd
	@# The tests start thousands of commands. Under PYTHONDONTWRITEBYTECODE each would compile the source again.
	@$(BIN)/python -m compileall -q shardmill sinks workers producer
	$(BIN)/pytest --numprocesses 4 --dist loadfile -q -m 'not large_store'

# The compiler parses and generates Python code, so its tests also run on the Python version of the Docker image.
test-docker-python: $(DOCKER_VENV)/installed
	$(DOCKER_VENV)/bin/pytest --numprocesses 2 -q tests/rules

# OpenSearch comes from conda-forge, so this needs micromamba. With ClickHouse's engine it takes about 550 MB.
# OpenSearch is installed by its URL, because micromamba would otherwise add a second Java runtime.
test-large-stores: .venv/installed-dev
	@scripts/need redis-server default-jre-headless
	$(BIN)/pip install $(LOCKED) --no-deps chdb-core
	test -d .venv/opensearch || micromamba create --quiet --yes -p $(CURDIR)/.venv/opensearch \
		$$(micromamba search -c conda-forge opensearch=2.19.1 | awk '$$1 == "URL" {print $$2}')
	OPENSEARCH_HOME=$(CURDIR)/.venv/opensearch/libexec/opensearch $(BIN)/pytest --numprocesses 2 --dist loadfile -q -m large_store tests/sinks

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make lock` brings requirements.lock in line with pyproject.toml and changes as few versions as it can.
# `make lock ARGS=--upgrade` takes the newest version of every package. The file covers every platform, and every Python
# from 3.11 on. The packages that are named here are in no extra, since only some tests install them.
lock: | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check uv
	printf '%s\n' chdb-core $(OTEL_SDK) | $(BIN)/uv pip compile pyproject.toml - --quiet --all-extras --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make lock' --output-file requirements.lock $(ARGS)

bench: .venv/installed-dev
	@scripts/need redis-server
	test -x bench/.work/tenzir/bin/tenzir || { $(BIN)/python -m venv bench/.work/tenzir && bench/.work/tenzir/bin/pip install -q tenzir; }
	PATH="$$PATH:$(CURDIR)/bench/.work/tenzir/bin" $(BIN)/python -m bench.compare $(ARGS)

.env:
	umask 077; printf 'REDIS_PASSWORD=%s\nSHARDMILL_LOGIN=admin:%s\n' $$(openssl rand -hex 24) $$(openssl rand -hex 12) > $@

$(BIN)/pip:
	@scripts/make-venv

.venv/installed: pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install $(LOCKED) --editable .
	@touch $@

.venv/installed-dev: pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install $(LOCKED) --editable '.[dev]'
	@touch $@ .venv/installed

# The tests hold our SLS client's requests equal to those of the vendor's SDK. The SDK needs an older protobuf than
# shardmill does, so it gets an environment of its own.
.venv/sls-sdk/installed: | $(BIN)/pip
	$(BIN)/python -m venv --without-pip .venv/sls-sdk
	$(BIN)/pip --python .venv/sls-sdk/bin/python install --quiet --disable-pip-version-check --no-compile \
		aliyun-log-python-sdk==0.9.52
	@touch $@

# The Redis client imports the OpenTelemetry SDK wherever it finds it, which would slow the start of every command.
.venv/otel-sdk/installed: requirements.lock | $(BIN)/pip
	$(BIN)/python -m venv --without-pip .venv/otel-sdk
	$(BIN)/pip --python .venv/otel-sdk/bin/python install $(LOCKED) --no-compile $(OTEL_SDK)
	@touch $@

$(DOCKER_VENV)/bin/pip: | $(BIN)/pip
	@scripts/make-venv-for $(DOCKER_PYTHON) $(DOCKER_VENV)

# It gets what the image has, and of the test tools only those that tests/rules needs, which keeps the install short.
$(DOCKER_VENV)/installed: pyproject.toml requirements.lock | $(DOCKER_VENV)/bin/pip
	$(DOCKER_VENV)/bin/pip install $(LOCKED) --no-compile --editable '.[all,testing]' \
		hypothesis mmdb-writer psutil pytest-timeout pytest-xdist
	@touch $@
