"""Ways to choose among the places where a request fits. A policy ranks places, and never rules one out."""
