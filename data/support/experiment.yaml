# Should the refund agent move from Haiku to Sonnet? The shop and its tickets are made up.
# This needs ANTHROPIC_API_KEY. To see the cost first, add --dry-run.
cases: cases.jsonl
trials: 3
budget_usd: 5

variants:
  haiku:  # the first variant is the baseline
    model: claude-haiku-4-5-20251001
    system_file: prompt.txt
    tools: [agent.py:lookup_order, agent.py:create_refund, agent.py:escalate]

  sonnet:
    like: haiku
    model: claude-sonnet-5-6

checks:
  - length: {max: 200, unit: words}

gate:
  must_not_call: guardrail  # one wrongful refund blocks
  length: advisory
