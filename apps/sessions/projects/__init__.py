"""What jobs are sent and what they leave: projects, setups and outputs."""
