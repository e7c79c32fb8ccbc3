"""Laying charts out. `templates/parts/chart.html` draws them, and `charts.js` reads values off them."""
