# Do four example turns help a small model to find the order number in a support ticket?
# The tickets are made up. The model runs on this machine, so this needs no key.
cases: cases.jsonl
trials: 3

variants:
  instructions:  # the first variant is the baseline
    model: local:smollm2-360m
    system: >-
      Find the order number in the customer's message. Reply with JSON only:
      {"order_id": "12345"}, or {"order_id": null} if there is none.
    temperature: 0.7
    max_tokens: 100

  with-examples:
    like: instructions
    examples:
      - user: My order 10473 came without a charger.
        assistant: '{"order_id": "10473"}'
      - user: Do you have this jacket in green?
        assistant: '{"order_id": null}'
      - user: "I waited 10 days for #88215 and paid $40 for it."
        assistant: '{"order_id": "88215"}'
      - user: Can I pay in 3 instalments?
        assistant: '{"order_id": null}'
