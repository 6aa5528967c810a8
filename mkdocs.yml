site_name: Shardwright
site_description: Turns images and labels into sharded TFRecord files.
site_dir: build/site
hooks: [scripts/site_pages.py]

# A broken link or anchor fails the build, and so does a page that the navigation lacks.
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # the reader's own fonts, so that the site fetches nothing from other hosts
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

extra_css: [docs/site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # The anchors that GitHub makes, so that one link serves the site and the plain files.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

# Paths count from the top of the repository; see the hook.
nav:
  - Overview: README.md
  - Contents: docs/index.md
  - Tutorial: docs/tutorial.md
  - Guides:
      - docs/guides/classes.md
      - docs/guides/detection.md
      - docs/guides/segmentation.md
      - docs/guides/medical.md
      - docs/guides/aerial.md
      - docs/guides/captions.md
      - docs/guides/image-to-image.md
      - docs/guides/cleaning.md
      - docs/guides/plain-tensorflow.md
      - docs/guides/clusters.md
  - Reference:
      - Commands:
          - docs/options.md
          - Stops: docs/stops.md
          - docs/repeating.md
          - Updates: docs/updates.md
          - docs/audit.md
          - docs/existing-records.md
          - docs/extract.md
          - Runners and stores: docs/clusters.md
      - Images:
          - docs/inputs.md
          - docs/wildcards.md
          - Sources: docs/sources.md
          - Image formats: docs/images.md
          - Deep images: docs/deep-images.md
          - docs/volumes-and-videos.md
          - Pairs: docs/pairs.md
      - Labels:
          - docs/label-files.md
          - docs/targets.md
          - docs/rows.md
          - Annotations: docs/annotations.md
          - Merging: docs/merging.md
      - Datasets:
          - docs/python.md
          - docs/pytorch.md
          - docs/beam.md
          - docs/format.md
          - Containers: docs/containers.md
  - Design:
      - docs/guarantees.md
      - docs/trust.md
      - docs/performance.md
      - docs/layouts.md
      - docs/architecture.md
      - docs/development.md
      - CHANGELOG.md
