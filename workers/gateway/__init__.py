"""The one way into a run, for browsers, programs and SSH. docs/operate/connecting.md describes it."""
