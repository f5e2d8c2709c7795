# Hooks for https://pre-commit.com. They call the pidexd on your PATH: a second, pinned copy would
# share its database with yours, and an older version cannot open a newer database.
# If every provider fails, a hook passes and says "NOT reviewed", which `verbose` lets you see.
# `require_lanes = 1` in .pidexd.toml makes it fail then.
- id: pidexd
  name: pidexd
  description: Review what is staged
  entry: pidexd hook run pre-commit
  language: system
  stages: [pre-commit]
  pass_filenames: false
  always_run: true
  verbose: true
  minimum_pre_commit_version: "3.2.0"
- id: pidexd-pre-push
  name: pidexd
  description: Review what is pushed
  entry: pidexd hook run pre-push
  language: system
  stages: [pre-push]
  pass_filenames: false
  always_run: true
  verbose: true
  minimum_pre_commit_version: "3.2.0"
- id: pidexd-post-commit
  name: pidexd
  description: Review the new commit in the background
  entry: pidexd hook run post-commit
  language: system
  stages: [post-commit]
  pass_filenames: false
  always_run: true
  verbose: true
  minimum_pre_commit_version: "3.2.0"
