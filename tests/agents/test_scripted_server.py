import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_termbench.agents.scripted_server import ScriptedServer, bash, text


def client_for(server):
    import openai  # Here, as each worker would take seconds over the makers' clients as it collects.

    return openai.OpenAI(base_url=server.base_url, api_key="dummy", max_retries=0)


def ask(client, prompt="Hi"):
    return client.chat.completions.create(model="m", messages=[{"role": "user", "content": prompt}])


def test_its_replies_suit_the_typed_client():
    with ScriptedServer(["hello", bash("ls")], models=["a", "b"]) as server, client_for(server) as client:
        first, second = ask(client), ask(client)
        assert [model.id for model in client.models.list()] == ["a", "b"]
    assert (first.model, first.choices[0].message.content, first.usage.total_tokens) == ("m", "hello", 110)
    assert second.choices[0].message.tool_calls[0].function.arguments == '{"command": "ls"}'
    assert [(request.prompt, request.turn) for request in server.requests] == [("Hi", 0)] * 2


THINKING_AND_CALLING = bash("ls -l", reasoning="Look first.")


@pytest.mark.parametrize("stream", [False, True])
def test_one_script_suits_the_makers_clients_on_every_api(stream):
    import anthropic

    asked = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    with (
        ScriptedServer(lambda request: THINKING_AND_CALLING) as server,
        client_for(server) as client,
        anthropic.Anthropic(base_url=server.base_url.removesuffix("/v1"), api_key="dummy") as claude,
    ):
        if stream:
            with client.chat.completions.stream(**asked, stream_options={"include_usage": True}) as events:
                chat = events.get_final_completion()
            with client.responses.stream(model="m", input="Hi") as events:
                response = events.get_final_response()
            with claude.messages.stream(**asked, max_tokens=99) as events:
                message = events.get_final_message()
        else:
            chat, response = ask(client), client.responses.create(model="m", input="Hi")
            message = claude.messages.create(**asked, max_tokens=99)
    arguments = '{"command": "ls -l"}'
    assert chat.choices[0].message.tool_calls[0].function.arguments == response.output[1].arguments == arguments
    assert message.content[0].thinking == response.output[0].summary[0].text == "Look first."
    assert (message.content[1].input, message.stop_reason) == ({"command": "ls -l"}, "tool_use")
    assert chat.usage.completion_tokens == response.usage.output_tokens == message.usage.output_tokens == 10
    assert [(request.prompt, request.turn) for request in server.requests] == [("Hi", 0)] * 3


def test_sixteen_clients_are_served_at_once():
    together = threading.Barrier(16, timeout=60)

    def script(request):
        together.wait()
        return text(request.prompt)

    prompts = [str(number) for number in range(16)]
    with ScriptedServer(script) as server, client_for(server) as client, ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda prompt: ask(client, prompt).choices[0].message.content, prompts)) == prompts


def test_a_script_that_runs_out_fails_the_test_that_wrote_it():
    import openai

    with (
        pytest.raises(AssertionError, match="more requests than it has replies"),
        ScriptedServer([]) as server,
        client_for(server) as client,
        pytest.raises(openai.BadRequestError),
    ):
        ask(client)
