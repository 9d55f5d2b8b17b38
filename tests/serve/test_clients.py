"""The server as the usual clients call it at their defaults, and as a person uses its page."""

import json
import shutil
from typing import Literal

import openai
import pytest
from pydantic import BaseModel

from askfirst import Learner
from tests import tiny
from tests.memory.test_fields import TEXT, WHOLE, rows_of, task_of
from tests.serve.running import Server

RED, MARKUP = "big old wet new red", "<img src=x onerror=alert(1)>"
MESSAGES = [{"role": "user", "content": RED}]


class Signal(BaseModel):
    light: Literal["stop", "go", MARKUP]
    confidence: float


class Order(BaseModel):
    animal: str
    count: str
    weight: int | None


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clients")
    learner = Learner.create(folder / "desk", method="memory", encoder=tiny.save_encoder(folder / "encoder"))
    learner.learn(tiny.signals(96, labels={"red": "stop", "green": "go", "blue": MARKUP}), task_of(rows_of()))
    with Server(folder / "desk", key="secret") as running:
        yield running


@pytest.fixture
def where(server, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    # LiteLLM would fetch its table of prices as it is imported.
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    return {"base_url": f"http://127.0.0.1:{server.port}/v1", "api_key": "secret"}


def test_llama_index(where):
    from llama_index.core.llms import ChatMessage
    from llama_index.llms.openai_like import OpenAILike

    model = OpenAILike(model="desk/signals", api_base=where["base_url"], api_key="secret")
    assert model.complete(RED).text == list(model.stream_complete(RED))[-1].text == "stop"
    assert (
        model.chat([ChatMessage(role="system", content="Be helpful."), ChatMessage(content=RED)]).message.content
        == "stop"
    )


def test_instructor(where):
    import instructor

    create = instructor.from_openai(openai.OpenAI(**where)).chat.completions.create
    assert create(model="desk/signals", messages=MESSAGES, response_model=Signal).light == "stop"
    found = create(model="desk/orders", messages=[{"role": "user", "content": TEXT}], response_model=Order)
    assert found.model_dump() == {"animal": "hen", "count": "42", "weight": None}


def test_langchain(where):
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="desk/signals", **where)
    assert model.invoke(RED).content == "".join(chunk.content for chunk in model.stream(RED)) == "stop"
    for method in ({}, {"method": "function_calling"}):
        assert model.with_structured_output(Signal, **method).invoke(RED).light == "stop"


def test_litellm(where):
    import litellm

    reply = litellm.completion("openai/desk/signals", MESSAGES, temperature=0.1, service_tier="auto", **where)
    assert reply.choices[0].message.content == "stop"


def schema_of(**schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def test_a_json_object_is_the_record_itself(server):
    reply = server.chat(TEXT, None, model="desk/orders", response_format={"type": "json_object"})
    assert json.loads(reply.choices[0].message.content) == WHOLE


@pytest.mark.parametrize(
    ("properties", "message"),
    [
        ({"light": {"enum": ["go"]}}, "'stop' is not one of"),
        ({"light": {}, "why": {}}, "give one property"),
        ({"light": {"$ref": "other.json"}}, "leads outside it"),
        ({"light": {"$ref": "#/properties/light"}}, "in a circle"),
        ({"light": {"pattern": "(a+)+$"}}, "a pattern is not served"),
        ({"light": {"type": 3}}, "Cannot use this schema"),
    ],
)
def test_a_schema_that_the_answer_does_not_fit_is_refused(server, properties, message):
    with pytest.raises(openai.BadRequestError, match=message):
        server.chat(RED, "Which signal?", response_format=schema_of(type="object", properties=properties))


def test_an_id_comes_back_and_answers_are_counted_by_label(server):
    asked = [
        {"id": 0, "context": "green", "task": "signals"},
        {"id": "b", "context": "red green", "task": "signals", "min_confidence": 1.0},
    ]
    assert [(one["id"], one["answer"]) for one in server.call("/ask", asked)[1]] == [(0, "go"), ("b", None)]
    for label in ("go", "(withheld)"):
        assert server.metric(f'answers_total{{label="{label}",task="signals"}}') == 1
    assert (
        server.metric('familiarity_bucket{le="0.05",task="signals"}')
        >= 2
        <= server.metric('confidence_count{task="signals"}')
    )


def test_every_route_is_described_and_all_but_two_need_the_key(server):
    described = server.call("/openapi.json")[1]
    routes = {path: next(iter(own.items())) for path, own in described["paths"].items()}
    assert len(routes) == 10 and all(facts["description"] for _, facts in routes.values())
    assert "min_confidence" in json.dumps(routes["/ask"]) and "$defs" not in json.dumps(described)
    statuses = {
        path: server.call(path, {} if method == "post" else None, Authorization="")[0]
        for path, (method, _) in routes.items()
    }
    assert {path for path, status in statuses.items() if status != 401} == {"/", "/health"}


def test_the_page_in_a_browser(server, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    if not (browser := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        page, asked = playwright.chromium.launch(executable_path=browser).new_page(), []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(address := f"http://127.0.0.1:{server.port}/")
        page.get_by_label("API key").fill("secret")
        page.get_by_role("button", name="Open").click()
        for task, text, shown in (("signals", f"{MARKUP} blue blue blue", MARKUP), ("orders", TEXT, "animalhen")):
            page.get_by_label("Task").select_option(task)
            page.get_by_label("Text").fill(text)
            page.get_by_role("button", name="Ask").click()
            expect(page.locator("#answer")).to_contain_text(shown, timeout=60_000)
            for width in (1100, 360):
                page.set_viewport_size({"width": width, "height": 800})
                page.screenshot(path=tmp_path / f"{task}-{width}.png", full_page=True)
                assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert not page.locator("img").count()
        expect(page.locator("#history tr")).to_have_count(3)
        expect(page.locator("#facts")).to_contain_text("Familiarity")
    assert all(url.startswith(address) for url in asked)
