# `make docs` builds this into build/site. The site loads no font or script from elsewhere.
site_name: Reflectory
site_dir: build/site
use_directory_urls: false
strict: true
exclude_docs: "*.py\n__pycache__/"
hooks: [docs/hooks.py]
extra_css: [site.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: {icon: material/weather-night, name: Switch to the dark theme}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: {icon: material/weather-sunny, name: Switch to the light theme}

markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight: {default_lang: python}
  - toc: {permalink: true, toc_depth: 3}

nav:
  - Overview: index.md
  - Guide:
      - guide/checked-answers.md
      - guide/tools.md
      - guide/measuring.md
      - guide/learning.md
      - guide/documents.md
      - guide/sources.md
      - guide/apps.md
      - guide/schedule.md
      - guide/production.md
  - API:
      - api/agent.md
      - api/results.md
      - api/checks.md
      - api/evaluation.md
      - api/ledger.md
      - api/apps.md
      - api/reflect.md
  - Reference:
      - reference/runs.md
      - reference/queue.md
      - reference/error-bound.md
      - reference/fields.md
      - reference/sources.md
      - reference/calls.md
      - reference/routines.md
      - reference/models.md
      - reference/settings.md
      - reference/commands.md
      - reference/storage.md
      - reference/schedule.md
      - reference/monitoring.md
      - reference/security.md
      - reference/troubleshooting.md
      - reference/upgrading.md
  - The project:
      - benchmarks.md
      - measurements.md
      - architecture.md
