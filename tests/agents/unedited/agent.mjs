import { readFileSync } from "node:fs";

const input_schema = { type: "object", properties: { order: { type: "string" } } };
const tools = [{ name: "lookup", description: "Look an order up.", input_schema }];
const settings = { model: "claude-haiku-4-5", max_tokens: 200, system: "You track orders. Be brief." };
const messages = [{ role: "user", content: readFileSync(0, "utf8") }];

for (;;) {
  const response = await fetch(`${process.env.ANTHROPIC_BASE_URL}/v1/messages`, {
    method: "POST",
    headers: {
      "x-api-key": process.env.ANTHROPIC_API_KEY,
      "anthropic-version": "2023-06-01",
      "content-type": "application/json",
    },
    body: JSON.stringify({ ...settings, tools, messages }),
  });
  if (!response.ok) throw new Error(await response.text());
  const { content } = await response.json();
  const uses = content.filter((block) => block.type === "tool_use");
  if (!uses.length) {
    console.log(content[0].text);
    break;
  }
  const results = uses.map((use) => ({
    type: "tool_result",
    tool_use_id: use.id,
    content: `order ${use.input.order} has shipped`,
  }));
  messages.push({ role: "assistant", content }, { role: "user", content: results });
}
