# Review each merge request. Copy this job into .gitlab-ci.yml, add the masked variable
# OPENAI_API_KEY, and set the variable REVIEWER_SOURCE to where pidexd is installed from,
# such as git+https://HOST/OWNER/pidexd@COMMIT.
#
# The runner must allow user namespaces. Docker's default profile does not: the run is then
# blocked, and says what is missing.
pidexd:
  image: python:3.13-bookworm
  timeout: 20 minutes
  interruptible: true
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
  before_script:
    - apt-get update -qq && apt-get install -y -qq bubblewrap
    # Isolated, so that no file of the merge request is taken for a Python module.
    - python -I -m pip install --quiet "$REVIEWER_SOURCE"
  script:
    # With --require-lanes 1, a provider's failure fails the job. Without it, the job passes,
    # and the report has an entry that says "NOT reviewed".
    - >-
      pidexd review --untrusted --range "$CI_MERGE_REQUEST_DIFF_BASE_SHA..$CI_COMMIT_SHA"
      --lane api/openai/gpt-5.6-sol
      --require-lanes 1 --allow-empty --allow-docs-only --require-coverage
  after_script:
    - pidexd runs last --format gitlab > gl-code-quality-report.json
  artifacts:
    when: always
    reports:
      codequality: gl-code-quality-report.json
