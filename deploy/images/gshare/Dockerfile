# Build from the root of the repository: docker build -f deploy/images/gshare/Dockerfile .
ARG BASE=python:3.11-slim

FROM ${BASE} AS wheel
COPY . /source
RUN python3 -m pip wheel --no-cache-dir --no-deps --wheel-dir /wheels /source

FROM ${BASE}
# Dependencies first, so that a change to gShare reuses their layer. pip compiles what it installs, but official
# Python images ship the standard library without bytecode, and a read-only container could never keep any.
COPY requirements.txt constraints.txt /tmp/
RUN python3 -m pip install --no-cache-dir --compile -r /tmp/requirements.txt -c /tmp/constraints.txt \
    && python3 -m compileall -q -x '/(site-packages|dist-packages|tests?)/' \
        "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && rm /tmp/requirements.txt /tmp/constraints.txt
COPY --from=wheel /wheels /tmp/wheels
RUN python3 -m pip install --no-cache-dir --compile --no-deps /tmp/wheels/*.whl \
    && rm -r /tmp/wheels \
    && useradd --uid 10001 --create-home gshare

# A number, because Kubernetes cannot tell from a name that the user is not root.
USER 10001
WORKDIR /home/gshare
ENV LANG=C.UTF-8 PYTHONUNBUFFERED=1
EXPOSE 8000

ENTRYPOINT ["gshare"]
