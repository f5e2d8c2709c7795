# Review each pull request, and post the findings to it. Copy this to .github/workflows/pidexd.yml,
# add the secret OPENAI_API_KEY, and put pidexd's repository and commit on the `uses` line.
name: pidexd
on:
  pull_request:
  issue_comment:
    types: [created]
  pull_request_review_comment:
    types: [created]

permissions:
  contents: read # With `write`, the threads of fixed findings are also marked as resolved.
  pull-requests: write
  statuses: write
  # For `upload-sarif: true`, add these. A public repository needs only the first.
  # security-events: write
  # actions: read

jobs:
  review:
    # A push to a branch here, or a member's comment that starts with /pidexd. A fork's pull request
    # gets no secret, so it is reviewed only on such a comment: `/pidexd review`.
    if: >-
      (github.event.pull_request.head.repo.full_name == github.repository || github.event.issue.pull_request)
      && (github.event_name == 'pull_request'
      || (startsWith(github.event.comment.body, '/pidexd')
      && contains(fromJSON('["OWNER", "MEMBER", "COLLABORATOR"]'), github.event.comment.author_association)))
    concurrency:
      group: pidexd-${{ github.event.pull_request.number || github.event.issue.number }}
      cancel-in-progress: true
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: OWNER/pidexd@COMMIT
        with:
          lanes: api/openai/gpt-5.6-sol
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
