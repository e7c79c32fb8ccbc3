# Any image of Debian or Ubuntu that has python3 and pip, such as pytorch/pytorch.
ARG BASE=python:3.11-slim

# VS Code comes from conda-forge. The conda client and its cache stay behind in this stage.
FROM ${BASE} AS code-server
USER root
ENV PIP_BREAK_SYSTEM_PACKAGES=1
RUN python3 -m pip install --no-cache-dir "py-rattler>=0.30,<0.31"
COPY conda_install.py /tmp/
# The editor runs without what is removed: build tools, manuals and Copilot's command line.
RUN python3 /tmp/conda_install.py /opt/code-server "code-server>=4.100,<5" \
    && cd /opt/code-server \
    && rm -rf conda-meta include lib/node_modules bin/npm bin/npx bin/corepack share/doc share/man \
        share/code-server/node_modules/typescript \
        share/code-server/lib/vscode/node_modules/@github/copilot*

FROM ${BASE}
USER root
# Where Python is the system's own, pip would refuse to install anything, even in the home folder.
ENV PIP_BREAK_SYSTEM_PACKAGES=1
# The host keys that the package makes would be the same in every pod. gShare makes one for each run.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates curl git less openssh-client openssh-server rsync tmux \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_*
# Notebook is here for its full-page terminal, and the proxy starts VS Code when it is first asked for.
# rfc3987-syntax checks a format that Jupyter never uses, and loading it would add over a second to every start.
RUN python3 -m pip install --no-cache-dir "jupyterlab>=4.3,<5" "notebook>=7.3,<8" "jupyter-server-proxy>=4.4,<5" \
    && python3 -m pip uninstall --yes rfc3987-syntax
# Official Python images ship the standard library without bytecode, and every start would compile it anew.
RUN python3 -m compileall -q -x '/(site-packages|dist-packages|tests?)/' \
    "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=code-server /opt/code-server /opt/code-server
COPY --chmod=755 code-server /usr/local/bin/
COPY --chmod=644 jupyter_server_config.json /etc/jupyter/

# The account and home of Jupyter's own images, which are what a session's pod assumes.
# Site-packages stays root's, so `pip install` falls back to the home folder and outlives the pod.
RUN id jovyan || useradd --non-unique --uid 1000 --gid 100 --create-home --shell /bin/bash jovyan
USER 1000:100
WORKDIR /home/jovyan
ENV SHELL=/bin/bash LANG=C.UTF-8

EXPOSE 8888
CMD ["jupyter", "lab", "--ip=0.0.0.0", "--no-browser"]
