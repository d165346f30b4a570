from tests.agents.unedited import MODEL, PROMPT, lookup


def langgraph():
    from langchain_anthropic import ChatAnthropic
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    model = ChatAnthropic(model=MODEL, max_tokens=200).bind_tools([lookup])

    def think(state):
        return {"messages": [model.invoke([("system", PROMPT), *state["messages"]])]}

    graph = StateGraph(MessagesState).add_node(think).add_node("tools", ToolNode([lookup]))
    graph.add_edge(START, "think").add_edge("tools", "think")
    app = graph.add_conditional_edges("think", tools_condition).compile()
    return lambda question: app.invoke({"messages": [("user", question)]})["messages"][-1].content


def pydantic_ai():
    from pydantic_ai import Agent

    settings = {"max_tokens": 200}
    agent = Agent(
        f"anthropic:{MODEL}", instructions=PROMPT, tools=[lookup], model_settings=settings
    )

    async def answer(question):
        return (await agent.run(question)).output

    return answer


def claude_agent_sdk():
    import claude_agent_sdk as sdk

    @sdk.tool("lookup", lookup.__doc__, {"order": str})
    async def look_up(arguments):
        return {"content": [{"type": "text", "text": lookup(**arguments)}]}

    async def answer(question):
        options = sdk.ClaudeAgentOptions(
            model=MODEL,
            system_prompt=PROMPT,
            tools=[],
            mcp_servers={"shop": sdk.create_sdk_mcp_server("shop", tools=[look_up])},
            allowed_tools=["mcp__shop__lookup"],
            setting_sources=[],
        )
        said = [message async for message in sdk.query(prompt=question, options=options)]
        return said[-1].result

    return answer
