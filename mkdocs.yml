site_name: yuloh
site_description: A fully typed deep-learning framework with PaddlePaddle's API
site_dir: build/site
use_directory_urls: false # so that the pages also open as files
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: /files/
hooks: [tools/site_hook.py]
watch: [README.md, CONTRIBUTING.md]

theme:
  name: material
  font: false # the site asks no other host for anything
  icon:
    logo: material/sail-boat
  features: [content.code.copy, navigation.tabs, navigation.footer, navigation.prune]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: teal
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: teal
extra_css: [site.css]

markdown_extensions:
  - tables
  - toc: { permalink: true }
  - attr_list
  - pymdownx.highlight
  - pymdownx.superfences

# The hook adds index.md (the README), contributing.md and the API reference.
nav:
  - Manual:
      - Overview: index.md
      - getting_started.md
      - from_paddle.md
      - ecosystem.md
      - checkpoints.md
      - Graphs: [to_static.md, static.md, export.md, inference.md, quantization.md]
      - Hardware: [gpu.md, distributed.md, auto_parallel.md, performance.md, profiler.md]
      - Packages: [vision.md, audio.md, text.md, downloads.md, distribution.md, sparse.md, incubate.md]
      - limits.md
      - differences.md
  - Development: [contributing.md, architecture.md, extending.md]
