site_name: gShare
strict: true

theme:
  name: readthedocs
  highlightjs: false # It would be fetched from another host.
  navigation_depth: 3
extra_css: [style.css]

markdown_extensions:
  - toc:
      permalink: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - Start here:
      - tutorial.md
      - concepts.md
      - limits.md
  - For researchers:
      - use/sessions.md
      - use/classes.md
      - use/parking.md
      - use/jupyterlab.md
      - use/jobs.md
      - use/projects.md
      - use/sweeps.md
      - use/spot.md
      - use/bookings.md
      - use/files.md
      - use/copying.md
      - use/credits.md
      - use/ssh-and-ports.md
      - use/your-settings.md
      - use/gsharectl.md
      - use/python.md
  - For group leads:
      - lead/people.md
      - lead/credit-and-budgets.md
      - lead/limits.md
      - lead/templates.md
      - lead/lessons.md
      - lead/collecting.md
      - lead/end-of-term.md
      - lead/reports-and-audit.md
      - lead/team-metrics.md
  - For operators:
      - operate/one-server.md
      - operate/sandbox.md
      - operate/local-limits.md
      - operate/several-servers.md
      - operate/install.md
      - operate/admin.md
      - operate/clusters.md
      - operate/parking.md
      - operate/connecting.md
      - operate/catalogue-and-policies.md
      - operate/storage.md
      - operate/sign-in.md
      - operate/monitoring.md
      - operate/device-health.md
      - operate/node-programs.md
      - operate/backups.md
      - operate/security.md
  - Reference:
      - reference/settings.md
      - reference/commands.md
      - reference/api.md
      - reference/python.md
      - reference/series-and-alerts.md
  - For developers:
      - develop/architecture.md
      - develop/testing.md
      - develop/placement.md
      - develop/promql.md
      - develop/benchmarks.md
