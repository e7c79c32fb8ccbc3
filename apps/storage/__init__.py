"""Volumes: personal, group and registered ones, who may mount them, their quotas and their rent."""
