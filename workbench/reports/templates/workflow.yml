name: "<< name >>"

on:
  schedule:
    - cron: "<< cron >>"  # UTC
  workflow_dispatch:
    inputs:
      new_baseline:
        description: Pin this run as the new baseline
        type: boolean
        default: false

permissions:
  contents: read

# Runs take turns, so that each starts from the store that the last one left.
concurrency:
  group: workbench-<< name >>

jobs:
  report:
    runs-on: ubuntu-latest
    defaults:
      run:
        working-directory: << folder >>
    steps:
      - uses: actions/checkout@v5
      - name: Keep transcripts private
        env:
          VISIBILITY: ${{ github.event.repository.visibility }}
        run: |
          if [ "$VISIBILITY" = public ]; then
            echo "::error::Anyone could read the transcripts in a public repository's reports and cache. If they may, delete this step."
            exit 1
          fi
      - uses: actions/setup-python@v6
        with:
          python-version: "<< python >>"
      - name: Install the workbench
        run: |
          # shellcheck disable=SC1003,SC2016,SC2102
          python -m pip install << workbench >>
{%- if requirements %}
      - name: Install the project's requirements
        run: |
          << requirements | indent(10) >>
{%- endif %}
      - name: Restore the history and the pinned baseline
        id: restore
        uses: actions/cache/restore@v5
        with:
          path: << store >>
          key: workbench-<< name >>-store-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: workbench-<< name >>-store-
      - name: Run the report
        id: report
        env:
{%- for variable, secret in secrets.items() %}
          "<< variable >>": ${{ secrets.<< secret >> }}
{%- endfor %}
          RESTORED_STORE: ${{ steps.restore.outputs.cache-matched-key }}
          NEW_BASELINE: ${{ inputs.new_baseline }}
        run: |
          # A secret that was never added arrives as empty text, which is not the same as none.
          for name in << secrets | join(" ") >>; do
            [ -n "${!name}" ] || unset "$name"
          done
{%- for variable in addresses %}
          : "${<< variable >>:?is not among the secrets, so the calls would go to another server. Add it.}"
{%- endfor %}
          # A store that starts empty must not replace one that only failed to restore.
          if [ -n "$RESTORED_STORE" ] || [ "$GITHUB_RUN_NUMBER.$GITHUB_RUN_ATTEMPT" = 1.1 ]; then
            export WORKBENCH_BASELINE=kept
            echo keep=true >> "$GITHUB_OUTPUT"
          else
            export WORKBENCH_BASELINE=lost
          fi
          [ "$NEW_BASELINE" != true ] || export WORKBENCH_BASELINE=new
          status=0
          # shellcheck disable=SC1003,SC2016
          << command >> || status=$?
          if [ "$NEW_BASELINE" = true ] && [ "$status" -le 1 ]; then
            echo keep=true >> "$GITHUB_OUTPUT"
          fi
          exit "$status"
      - name: Keep the history, whatever the gate said
        if: always() && steps.report.outputs.keep == 'true'
        uses: actions/cache/save@v5
        with:
          path: << store >>
          key: workbench-<< name >>-store-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Show the summary
        if: always() && steps.report.outcome != 'skipped'
        run: |
          # shellcheck disable=SC1003,SC2016
          cat << summary >> >> "$GITHUB_STEP_SUMMARY"
          # shellcheck disable=SC1003,SC2016
          cp -R << out >> "$RUNNER_TEMP/report"
      - uses: actions/upload-artifact@v6
        if: always() && steps.report.outcome != 'skipped'
        with:
          name: "<< name >>"
          path: ${{ runner.temp }}/report
