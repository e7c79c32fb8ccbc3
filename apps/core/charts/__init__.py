"""Laying charts out. `templates/reports/parts/chart.html` draws them, and `charts.js` reads values off them."""
