import json

import anthropic
import openai

from tests.agents.unedited import GPT, MODEL, PROMPT, SCHEMA, lookup

TOOL = {"name": "lookup", "description": lookup.__doc__}
ASKING = {"model": MODEL, "max_tokens": 200, "system": PROMPT}
ASKING["tools"] = [TOOL | {"input_schema": SCHEMA}]


def went_on(reply, turns):
    uses = [block for block in reply.content if block.type == "tool_use"]
    said = [block.model_dump(include={"type", "id", "name", "input"}) for block in uses]
    results = [
        {"type": "tool_result", "tool_use_id": use.id, "content": lookup(**use.input)}
        for use in uses
    ]
    turns += [{"role": "assistant", "content": said}, {"role": "user", "content": results}]
    return bool(uses)


def looping(create):
    def agent(question):
        turns = [{"role": "user", "content": question}]
        while went_on(reply := create(**ASKING, messages=turns), turns):
            pass
        return reply.content[0].text

    return agent


def anthropic_sync():
    return looping(anthropic.Anthropic().messages.create)


def anthropic_streamed():
    client = anthropic.Anthropic()

    def create(**request):
        with client.messages.stream(**request) as stream:
            return stream.get_final_message()

    return looping(create)


def anthropic_async_streamed():
    client = anthropic.AsyncAnthropic()

    async def agent(question):
        turns = [{"role": "user", "content": question}]
        while True:
            async with client.messages.stream(**ASKING, messages=turns) as stream:
                reply = await stream.get_final_message()
            if not went_on(reply, turns):
                return reply.content[0].text

    return agent


def openai_streamed():
    """It does not ask for the usage, and would crash on a chunk with no choice."""
    client = openai.OpenAI()
    tools = [{"type": "function", "function": TOOL | {"parameters": SCHEMA}}]

    def agent(question):
        turns = [{"role": "system", "content": PROMPT}, {"role": "user", "content": question}]
        while True:
            said, arguments, call_id = "", "", None
            for chunk in client.chat.completions.create(
                model=GPT, max_tokens=200, messages=turns, tools=tools, stream=True
            ):
                delta = chunk.choices[0].delta
                said += delta.content or ""
                for part in delta.tool_calls or ():
                    arguments, call_id = arguments + part.function.arguments, part.id or call_id
            if not call_id:
                return said
            function = {"name": "lookup", "arguments": arguments}
            calls = [{"id": call_id, "type": "function", "function": function}]
            result = lookup(**json.loads(arguments))
            turns.append({"role": "assistant", "content": None, "tool_calls": calls})
            turns.append({"role": "tool", "tool_call_id": call_id, "content": result})

    return agent


def openai_responses():
    client = openai.AsyncOpenAI()
    tools = [{"type": "function", **TOOL, "parameters": SCHEMA, "strict": False}]

    async def agent(question):
        items = [{"role": "user", "content": question}]
        while True:
            reply = await client.responses.create(
                model=GPT, max_output_tokens=200, instructions=PROMPT, input=items, tools=tools
            )
            calls = [item for item in reply.output if item.type == "function_call"]
            if not calls:
                return reply.output_text
            for call in calls:
                result = {"call_id": call.call_id, "output": lookup(**json.loads(call.arguments))}
                items += [call.to_dict(), {"type": "function_call_output", **result}]

    return agent
