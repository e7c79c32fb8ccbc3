# The session image, with what JupyterHub needs in it. Every side of the comparison runs this one.
ARG BASE
FROM ${BASE}
USER root
# It brings back a slow package that the session image leaves out.
RUN python3 -m pip install --no-cache-dir "jupyterhub>=6.1,<6.2" && python3 -m pip uninstall --yes rfc3987-syntax
USER 1000:100
