name: pidexd
description: Review a pull request with fenced models, and post the findings with their proofs.

inputs:
  lanes:
    description: The reviewers, each as PROVIDER/MODEL, parted by spaces. Their keys go in `env`.
    required: true
  args:
    description: Further flags of `pidexd review`, parted by spaces, such as `--fail-on medium`.
    default: ""
  pull-request:
    description: Its number. By default it is the one that the event is about.
    default: ${{ github.event.pull_request.number || github.event.issue.number }}
  token:
    description: The token that reads the pull request and posts to it.
    default: ${{ github.token }}
  post:
    description: With `false`, nothing is posted, and the findings become the job's annotations.
    default: "true"
  upload-sarif:
    description: With `true`, the findings also go to code scanning.
    default: "false"

outputs:
  gate:
    description: "`continue`, `needs-correction` or `blocked`. Empty if no review could start."
    value: ${{ steps.review.outputs.gate }}

runs:
  using: composite
  steps:
    - name: Install pidexd and its fence
      shell: bash
      working-directory: ${{ runner.temp }}
      run: |
        if ! command -v bwrap >/dev/null; then
          sudo apt-get update -qq
          sudo apt-get install -y -qq bubblewrap
        fi
        # AppArmor would refuse the fence its namespaces. A hosted runner is thrown away afterwards.
        if [ "$RUNNER_ENVIRONMENT" = github-hosted ]; then
          sudo sysctl -e -w kernel.apparmor_restrict_unprivileged_userns=0
        fi
        python3 -I -m venv pidexd-program
        pidexd-program/bin/pip install --quiet "$GITHUB_ACTION_PATH"

    - name: Review
      id: review
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        LANES: ${{ inputs.lanes }}
        ARGS: ${{ inputs.args }}
        NUMBER: ${{ inputs.pull-request }}
        POST: ${{ inputs.post }}
      run: |
        set -f
        pidexd() { XDG_STATE_HOME="$RUNNER_TEMP/pidexd-state" "$RUNNER_TEMP/pidexd-program/bin/pidexd" "$@"; }
        # pidexd fetches the commits itself, so the change is never checked out beside the secrets.
        git init --quiet --initial-branch=main pidexd-repository
        cd pidexd-repository
        flags=(--format github)
        if [ "$POST" != false ]; then flags=(--post); fi
        for lane in $LANES; do flags+=(--lane "$lane"); done
        for word in $ARGS; do flags+=("$word"); done
        status=0
        pidexd review --pr "$NUMBER" "${flags[@]}" || status=$?
        case $status in 0 | 3 | 4) ;; *) exit "$status" ;; esac
        pidexd runs last --format markdown >>"$GITHUB_STEP_SUMMARY"
        pidexd runs last --format sarif >"$RUNNER_TEMP/pidexd.sarif"
        pidexd runs last --json >../pidexd.json
        jq -r '"gate=\(.gate)\nreviewed=\(.gate != "blocked")\nhead=\(.pull_request.head)"' ../pidexd.json >>"$GITHUB_OUTPUT"
        if [ "$(jq -r .pull_request.post ../pidexd.json)" = failed ]; then
          echo "::warning title=pidexd::The review could not be posted in full. The log says why."
        fi
        exit "$status"

    - name: Upload to code scanning
      if: ${{ !cancelled() && inputs.upload-sarif == 'true' && steps.review.outputs.reviewed == 'true' }}
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ runner.temp }}/pidexd.sarif
        category: pidexd
        ref: refs/pull/${{ inputs.pull-request }}/head
        sha: ${{ steps.review.outputs.head }}
