"""Reading the folder that `--workdir` names."""
