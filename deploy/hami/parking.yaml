# Further values for HAMi's chart, for nodes whose cards only gShare uses. `attach_cluster --install hami --parking`
# passes them, and docs/operate/parking.md explains them.

devicePlugin:
  # HAMi counts a parked pod's share until the pod ends. It now takes four cards' worth of pods for each card, and
  # gShare alone keeps those that are not parked within it. Both must be the same whole number.
  deviceMemoryScaling: 4
  deviceCoreScaling: 4
  deviceSplitCount: 40
