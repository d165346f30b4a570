# Should the analyst move from Haiku to Sonnet? The companies and their figures are made up.
# This needs ANTHROPIC_API_KEY. To see the cost first, add --dry-run.
cases: cases.jsonl
trials: 2
budget_usd: 5

variants:
  haiku:
    model: claude-haiku-4-5-20251001
    system: You are an equity analyst. Use only what your searches return.
    steps:
      - "Research {ticker} with the search tool, and list what you find. Our question: {question}"
      - >-
        Now write a note of at most 120 words for a portfolio manager. Start with the ticker and
        buy, hold or sell. Give your reasons, and say what would change your mind.
    tools: [agent.py:search]

  sonnet:
    like: haiku
    model: claude-sonnet-5-6

checks:
  - function: agent.py:right_ticker
  - judge: faithfulness.yaml
  - judge:
      name: actionable
      criterion: >-
        A portfolio manager could act on the note. It makes one clear call, gives a specific reason,
        and names an event or a figure that would change the call.
      sees: []

gate:
  right_ticker: guardrail  # one note on the wrong company blocks
  actionable: 0.8
