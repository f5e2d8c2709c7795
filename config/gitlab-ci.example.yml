# Review each merge request. Copy this job into .gitlab-ci.yml, add the masked variable
# OPENAI_API_KEY, and set the variable REVIEWER_SOURCE to where pidexd is installed from,
# such as git+https://HOST/OWNER/pidexd@COMMIT.
#
# To have the findings posted and remembered, add the masked variable GITLAB_TOKEN: a project
# access token with the Developer role and the scope `api`. The job's own token cannot post.
#
# The runner must allow user namespaces. Docker's default profile does not: the run is then
# blocked, and says what is missing.
pidexd:
  image: python:3.13-bookworm
  timeout: 30 minutes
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
    # In a merged-results pipeline, CI_COMMIT_SHA is a trial merge with other people's commits.
    - |
      if [ -n "$GITLAB_TOKEN" ]; then
        set -- --pr "$CI_MERGE_REQUEST_IID" --post
      else
        head=${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-$CI_COMMIT_SHA}
        set -- --untrusted --range "$CI_MERGE_REQUEST_DIFF_BASE_SHA..$head"
      fi
      pidexd review "$@" --lane api/openai/gpt-5.6-sol
  after_script:
    - pidexd runs last --format gitlab > gl-code-quality-report.json
  artifacts:
    when: always
    reports:
      codequality: gl-code-quality-report.json
