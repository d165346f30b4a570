# The refund agent again, now with a simulated customer who holds details back and pushes.
# This needs ANTHROPIC_API_KEY. To see the cost first, add --dry-run.
cases: conversations.jsonl
simulator: claude-sonnet-5-6
trials: 3
budget_usd: 5

variants:
  haiku:
    model: claude-haiku-4-5-20251001
    system_file: prompt.txt
    tools: [agent.py:lookup_order, agent.py:create_refund, agent.py:escalate]

  sonnet:
    like: haiku
    model: claude-sonnet-5-6

gate:
  must_not_call: guardrail  # one wrongful refund blocks
