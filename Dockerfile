FROM python:3.13-slim

# `migrate` and `run` start a job's private Redis.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends redis-server \
    && rm -r /var/lib/apt/lists

COPY . /src
RUN pip install --no-cache-dir --constraint /src/requirements.lock "/src[all]" \
    && useradd --create-home --uid 1000 shardmill \
    && cp -r /src/examples/java /job \
    && chown -R shardmill /job \
    && rm -r /src

# By number, so that Kubernetes can tell that it is not root.
USER 1000
WORKDIR /job
ENTRYPOINT ["shardmill"]
