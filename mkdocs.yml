site_name: jaxanneal
theme: readthedocs
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
not_in_nav: |
  /notebooks/*.md
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.arithmatex: {generic: true}
extra_javascript:
  - https://cdn.jsdelivr.net/npm/mathjax@3/es5/tex-mml-chtml.js
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How to:
      - choosing.md
      - Solve:
          - guide.md
          - modelling.md
          - graph-problems.md
          - tours.md
          - labels.md
          - dimod.md
      - Sample:
          - equilibrium.md
          - partition-function.md
          - factor-graphs.md
          - mean-field.md
          - energies.md
      - Learn:
          - learning.md
          - neural.md
          - inverse.md
          - memories.md
      - Scale and extend:
          - first-call.md
          - loops.md
          - accelerators.md
          - hosts.md
          - extending.md
      - notebooks/README.md
  - Methods:
      - methods.md
      - solving.md
      - performance.md
      - architecture.md
  - Reference:
      - api.md
      - By topic:
          - reference/solving.md
          - reference/strategies-and-recombinations.md
          - reference/models.md
          - reference/kernels.md
          - reference/the-kernel-protocol.md
          - reference/schedules.md
          - reference/annealing.md
          - reference/sampling.md
          - reference/estimates.md
          - reference/exact-answers.md
          - reference/observables.md
          - reference/mean-field-and-recall.md
          - reference/boltzmann-machines.md
          - reference/objectives-and-inverse-problems.md
          - reference/files.md
          - reference/plots.md
          - reference/other-libraries.md
      - cli.md
      - formats.md
      - glossary.md
      - CONTRIBUTING.md
