# The session image, with what JupyterHub needs in it. Every side of the comparison runs this one.
ARG BASE
FROM ${BASE}
USER root
RUN python3 -m pip install --no-cache-dir "jupyterhub>=6.1,<6.2"
USER 1000:100
