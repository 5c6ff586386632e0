# `make docs` builds the manual into site/. A broken link or anchor, or a page that is not listed here, fails it.
site_name: robotrl
strict: true
use_directory_urls: false  # so that it opens from a folder, with no server
hooks: [docs/site_hook.py]  # adds the README as index.md, and the changelog
exclude_docs: |
  /generate.py
  /meanings.yaml
  /site_hook.py
  __pycache__/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the site loads nothing from another host
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}

nav:
  - Home: index.md
  - Tutorial:
      - install.md
      - tutorial.md
  - How-to:
      - Your robot:
          - own-robot.md
          - configuring.md
          - quadruped.md
          - hardware.md
          - boards.md
          - virtual-robot.md
          - sim-to-real.md
          - driving.md
          - microcontroller.md
      - Learning:
          - searchers.md
          - gaits.md
          - ball-in-cup.md
          - pilco.md
          - values.md
          - neural.md
          - vision.md
          - skills.md
          - games.md
          - gymnasium.md
          - clusters.md
          - extending.md
  - Reference:
      - commands.md
      - config.md
      - api.md
      - safety.md
      - robots.md
      - model-files.md
      - buses.md
      - sensors.md
      - tasks.md
      - formats.md
      - benchmarks.md
      - gallery.md
      - glossary.md
      - CHANGELOG.md
  - Explanation:
      - drivable-gait.md
      - verdict.md
      - servo-model.md
      - sim-to-real-methods.md
      - skill-methods.md
      - architecture.md
