"""What a running server answers, and what it refuses."""

import openai
import pytest

from askfirst import Learner
from askfirst.records.answer import with_input
from askfirst.serve.limits import LARGEST_BODY, LONGEST_LIST
from askfirst.store.folder import ModelFolder
from tests import tiny
from tests.serve.running import Server

TEXTS = [example.context for example in tiny.colours().test]


@pytest.fixture(scope="module")
def learner(desk):
    return Learner.open(desk, precision="fp32")


def test_ask_answers_as_the_library_does_and_names_the_version(server, learner, desk):
    asked = [{"task": "colours"}, {"task": "signals", "top": 2}, {"question": "Which signal?", "abstain": 1}]
    items = [{"context": text} | options for text in TEXTS[:3] for options in asked]
    status, answers = server.call("/ask", items)
    assert status == 200
    for item, found in zip(items, answers, strict=True):
        [alone] = learner.ask_many([item["context"]], **{k: v for k, v in item.items() if k != "context"})
        expected = with_input(alone) | {"version": ModelFolder(desk).version}
        assert [one["answer"] for one in found.pop("top", [])] == [one["answer"] for one in expected.pop("top", [])]
        assert found == pytest.approx(expected, abs=1e-4)
    assert [found["answer"] is None for found in answers[:3]] == [False, False, True]
    assert server.call("/ask", items[0])[1] == pytest.approx(answers[0], abs=1e-4)
    assert server.call("/ask", []) == (200, [])


def test_the_openai_client_gets_the_same_answers_whole_or_streamed(server, learner, desk):
    expected = [learner.ask(text, task="colours") for text in TEXTS]
    assert len(set(expected)) > 1
    assert [server.chat(text, temperature=0).choices[0].message.content for text in TEXTS] == expected
    *chunks, last = server.chat(TEXTS[0], stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == expected[0]
    assert chunks[-1].choices[0].finish_reason == "stop"
    # Two tokens to begin, three of the question, five of the text and two markers.
    assert (last.usage.prompt_tokens, last.usage.completion_tokens) == (12, 1)
    assert last.system_fingerprint == ModelFolder(desk).version


def test_each_task_is_a_model_that_needs_no_system_message(server, learner):
    assert [model.id for model in server.client.models.list()] == ["desk", "desk/signals", "desk/colours"]
    assert server.client.models.retrieve("desk/signals").owned_by == "askfirst"
    reply = server.chat(TEXTS[0], None, model="desk/signals")
    assert reply.choices[0].message.content == learner.ask(TEXTS[0], task="signals")
    with pytest.raises(openai.BadRequestError, match="Give it as the system message"):
        server.chat(TEXTS[0], None)
    with pytest.raises(openai.BadRequestError, match="Leave the system message out"):
        server.chat(TEXTS[0], "Which colour?", model="desk/signals")
    with pytest.raises(openai.NotFoundError, match="Use one of: desk, "):
        server.chat(TEXTS[0], model="gpt-4")


def test_a_client_s_own_system_message_never_replaces_a_question(server, learner, own_desk):
    helpful, expected = "You are a helpful assistant.", [learner.ask(text, task="signals") for text in TEXTS]
    assert len(set(expected)) > 1
    with pytest.raises(openai.BadRequestError, match=r"Which signal.* or .*Which colour"):
        server.chat(TEXTS[0], helpful)
    assert [server.chat(text, helpful, model="desk/signals").choices[0].message.content for text in TEXTS] == expected
    Learner.open(own_desk).forget(task="colours")
    with Server(own_desk) as router:
        assert [router.chat(text, helpful).choices[0].message.content for text in TEXTS] == expected
        with pytest.raises(openai.BadRequestError, match="was forgotten"):
            router.chat(TEXTS[0], "which colour")


def test_an_answer_says_when_its_text_was_cut(server):
    texts = [TEXTS[0], "big " * 200]
    _, answers = server.call("/ask", [{"context": text, "task": "colours"} for text in texts])
    assert [found.get("truncated") for found in answers] == [None, True] and server.chat(texts[1]).truncated


def test_a_stop_sequence_ends_the_answer(server, learner):
    whole = learner.ask(TEXTS[0], task="colours")
    assert server.chat(TEXTS[0], stop=[whole[2:]]).choices[0].message.content == whole[:2]


@pytest.mark.parametrize(
    "options",
    [
        {"n": 2},
        {"logprobs": True},
        {"response_format": {"type": "grammar"}},
        {"tool_choice": "required"},
        {"frequency_penalty": 1},
        {"max_tokens": 0},
        {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]},
        {"messages": [{"role": "system", "content": "Which colour?"}]},
        {"messages": [{"role": "tool", "content": "red"}, {"role": "user", "content": "red"}]},
    ],
    ids=lambda options: next(iter(options)),
)
def test_what_cannot_be_honoured_is_refused_by_name(server, options):
    with pytest.raises(openai.BadRequestError) as refusal:
        server.chat("red", **options)
    assert (refusal.value.param, refusal.value.type) == (next(iter(options)), "invalid_request_error")


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (b"", 400, "not JSON"),
        (b'{"context": "red"', 400, "not JSON"),
        (b'{"context": "caf\xe9"}', 400, "not JSON in UTF-8"),
        (b'{"context": "\\ud83d", "task": "colours"}', 400, "not JSON"),
        (b"[" * 5000, 400, "not JSON"),
        (b'"red"', 400, "a JSON object"),
        ({"text": "red"}, 400, "`context`: is missing. `text`: is no field"),
        ({"context": 7}, 400, "`context`: should be a valid string"),
        ([{"context": "red", "task": "colours"}, {"context": "red", "top": -1}], 400, "`top` of item 1"),
        ({"context": "red"}, 400, "Give `question`, or `task` with one of: signals, colours"),
        ({"context": "red", "task": "colors"}, 400, "Did you mean 'colours'?"),
        ({"context": "red", "task": "colours", "abstain": 0.1}, 400, "needs a label memory"),
        ({"context": "red", "question": "big " * 200}, 400, "No task asks"),
        ([{"context": "red"}] * (LONGEST_LIST + 1), 413, "Send it in parts"),
        (b" " * (LARGEST_BODY + 1), 413, "1,048,576 bytes"),
        ((b" " * (LARGEST_BODY // 2),) * 3, 413, "1,048,576 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_gets_its_cause(server, body, status, message):
    found, reply = server.call("/ask", body)
    assert found == status and message in reply["error"]["message"]


def test_health_metrics_and_unknown_paths(server, desk):
    assert server.call("/health") == (200, {"status": "ready", "version": ModelFolder(desk).version, "stale": False})
    server.chat("red")
    before = server.metric(counter := 'requests_total{path="/v1/chat/completions",status="200"}')
    server.chat("red")
    assert server.metric(counter) == before + 1
    assert (server.call("/v1/embeddings", {})[0], server.call("/ask")[0]) == (404, 405)
    assert "POST /ask" in server.call("/nowhere")[1]["error"]["message"]


def test_without_a_key_only_loopback_names_are_answered(server):
    assert [server.call("/v1/models", Host=name)[0] for name in ("localhost:1", "[::1]", "desk.test")] == [
        200,
        200,
        403,
    ]


def test_no_text_reaches_the_log_or_the_metrics(server):
    server.chat("umbrella", "Umbrella?", model="desk/colours")
    server.call("/ask?context=umbrella", {"context": "umbrella " * 500, "task": "umbrella"})
    server.call("/v1/models/umbrella")
    assert "mbrella" not in server.log + server.call("/metrics")[1]
