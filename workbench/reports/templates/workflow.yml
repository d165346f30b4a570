name: "<< name >>"

on:
  schedule:
    - cron: "<< cron >>"  # UTC
  workflow_dispatch:

permissions:
  contents: read

# Runs take turns, so that each starts from the store that the last one left.
concurrency:
  group: workbench-<< name >>

jobs:
  report:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "<< python >>"
      - run: python -m pip install << install >>
      - name: Restore the history and the pinned baseline
        uses: actions/cache/restore@v4
        with:
          path: << store >>
          key: workbench-<< name >>-store-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: workbench-<< name >>-store-
      - name: Run the report
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          WORKBENCH_WEBHOOK: ${{ secrets.WORKBENCH_WEBHOOK }}
        run: |
          # shellcheck disable=SC1003,SC2016
          << command >>
      - name: Keep the history, whatever the gate said
        if: always()
        uses: actions/cache/save@v4
        with:
          path: << store >>
          key: workbench-<< name >>-store-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Show the summary
        if: always()
        run: |
          # shellcheck disable=SC1003,SC2016
          cat << summary >> >> "$GITHUB_STEP_SUMMARY"
          # shellcheck disable=SC1003,SC2016
          cp -R << out >> "$RUNNER_TEMP/report"
      - uses: actions/upload-artifact@v5
        if: always()
        with:
          name: "<< name >>"
          path: ${{ runner.temp }}/report
