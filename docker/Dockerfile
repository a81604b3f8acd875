# From the top of the checkout:  docker build -f docker/Dockerfile -t distac .
FROM python:3.11-slim-bookworm

# KubeRay's health probes call wget.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

WORKDIR /src
COPY constraints.txt ./
RUN pip install --no-cache-dir --constraint constraints.txt --index-url https://download.pytorch.org/whl/cpu torch

# ray[default] has the dashboard and the Jobs API. EXTRAS is a list such as box2d,mujoco.
ARG EXTRAS=envpool
COPY pyproject.toml README.md LICENSE ./
COPY distac distac
RUN pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]" "ray[default]"
COPY docker/node.sh /usr/local/bin/

# These and the file in the home folder stop Ray's calls to the outside where KubeRay starts it, in place of node.sh.
ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
RUN useradd --create-home --uid 1000 distac \
    && echo '{}' >/home/distac/ray_bootstrap_config.yaml \
    && install --directory --owner distac /runs
USER 1000
WORKDIR /runs
CMD ["distac", "--help"]
