# Review each pull request. Copy this to .github/workflows/pidexd.yml, add the secret
# OPENAI_API_KEY, and set the variable REVIEWER_SOURCE to where pidexd is installed from,
# such as git+https://HOST/OWNER/pidexd@COMMIT.
name: pidexd
on: pull_request

permissions:
  contents: read
  pull-requests: write
  security-events: write

concurrency:
  group: pidexd-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  review:
    # GitHub gives a fork's pull request no secret. With no key the job fails, as not reviewed.
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false

      - name: Install pidexd and its fence
        env:
          SOURCE: ${{ vars.REVIEWER_SOURCE }}
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq bubblewrap
          # AppArmor would refuse the fence its namespaces. This machine is thrown away afterwards.
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          pipx install "$SOURCE"

      # With --require-lanes 1, a provider's failure fails the job. Without it, the job passes
      # with the warning "NOT reviewed".
      - name: Review
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          RANGE: ${{ github.event.pull_request.base.sha }}..${{ github.event.pull_request.head.sha }}
        run: >-
          pidexd review --untrusted --range "$RANGE" --lane api/openai/gpt-5.6-sol
          --require-lanes 1 --allow-empty --allow-docs-only --require-coverage --format github

      - name: Write the reports
        id: reports
        if: ${{ !cancelled() }}
        run: |
          pidexd runs last --format markdown > "$RUNNER_TEMP/pidexd.md"
          pidexd runs last --format sarif > "$RUNNER_TEMP/pidexd.sarif"
          cat "$RUNNER_TEMP/pidexd.md" >> "$GITHUB_STEP_SUMMARY"

      - name: Comment on the pull request
        if: ${{ !cancelled() && steps.reports.outcome == 'success' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --edit-last --create-if-none --body-file "$RUNNER_TEMP/pidexd.md"

      - name: Upload to code scanning
        if: ${{ !cancelled() && steps.reports.outcome == 'success' }}
        uses: github/codeql-action/upload-sarif@v3
        with:
          sarif_file: ${{ runner.temp }}/pidexd.sarif
          category: pidexd
          ref: refs/pull/${{ github.event.pull_request.number }}/head
          sha: ${{ github.event.pull_request.head.sha }}
