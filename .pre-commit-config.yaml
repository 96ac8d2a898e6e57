# `.venv/bin/pre-commit install` makes git run this before each commit.
repos:
  - repo: local
    hooks:
      - id: lint
        name: make lint
        entry: make lint
        language: system
        pass_filenames: false
        files: \.pyi?$|^pyproject\.toml$
