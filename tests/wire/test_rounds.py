"""Questions and answers, which work alike in both eras and on both transports."""

import pytest
from harness.patterns import expect
from harness.protocol import ERAS, LEGACY, MODERN, REVISIONS, code_of, error_text_of, text_of, tool_call
from harness.rounds import (
    ASKING_PROMPT,
    EVERYTHING,
    ROOTS,
    SAMPLE,
    THREE_AT_ONCE,
    Dialogue,
    accept,
    attempt,
    round_of,
    state_of,
)

YES = accept(ok=True)


def test_the_second_question_rests_on_the_first_answer(able):
    dialogue = Dialogue(able, "interview")
    form = {"message": "What is your name?", "requestedSchema": {"required": ["name"]}}
    expect(dialogue.question(), {"method": "elicitation/create", "params": form})
    dialogue.answer(accept(name="Zoë 😀"))
    assert dialogue.question()["params"]["message"] == "Which color, Zoë 😀?"
    dialogue.answer(accept(color="green"))
    assert text_of(dialogue.response()) == "Zoë 😀 likes green"


def test_a_step_runs_once_and_only_an_accepted_yes_deletes(able):
    refusals = [accept(ok=False), {"action": "decline"}, {"action": "cancel"}, YES | {"action": "decline"}]
    for answer, outcome in [(YES, "deleted a")] + [(refusal, "kept a") for refusal in refusals]:
        steps = able.steps()
        assert text_of(Dialogue(able, "confirm", {"item": "a"}).go_through(answer)) == outcome
        assert able.steps() == steps + 1


def test_malformed_answers_never_reach_the_handler(able):
    shapes = [{}, {"action": "maybe"}, {"content": {"ok": True}}, {"action": "accept", "content": [True]}]
    for answer in [*shapes, {"action": "accept"}, accept(), accept(ok="true"), accept(ok=1), accept(ok=None)]:
        entries = able.count("started", "confirm")
        assert code_of(Dialogue(able, "confirm", {"item": "a"}).go_through(answer)) == -32602, answer
        assert able.count("started", "confirm") == entries + 1


def test_answers_are_held_to_the_choices_in_the_schema(able):
    def answering(**content):
        return Dialogue(able, "test_elicitation_sep1330_enums").go_through(accept(**content))

    assert "value2" in text_of(answering(untitledSingle="option1", titledMulti=["value2"]))
    for field, value in [("untitledSingle", "option9"), ("titledSingle", "First"), ("titledMulti", ["no"])]:
        expect(answering(**{field: value}), {"error": {"code": -32602, "message": f"$has {field}"}})


def test_one_round_holds_questions_of_every_kind(able):
    dialogue = Dialogue(able, THREE_AT_ONCE)
    methods = [question["method"] for question in dialogue.questions(3)]
    assert methods == ["elicitation/create", "sampling/createMessage", "roots/list"]
    dialogue.answer(accept(name="Ada"), SAMPLE, ROOTS)
    assert dialogue.reported() == [accept(name="Ada"), SAMPLE, ROOTS]


def test_an_answer_of_the_wrong_kind_is_malformed(able):
    for tool, answer in [("sampling", ROOTS), ("list_roots", SAMPLE), ("list_roots", {"roots": [{}]})]:
        assert code_of(Dialogue(able, f"test_input_required_result_{tool}").go_through(answer)) == -32602


def test_a_url_question_asks_for_consent(able):
    for action, outcome in [("accept", "opened"), ("decline", "not opened")]:
        dialogue = Dialogue(able, "visit")
        expect(dialogue.question()["params"], {"mode": "url", "url": "https://example.com/sign-in"})
        dialogue.answer({"action": action})
        assert text_of(dialogue.response()) == outcome


def test_a_prompt_asks_too(able):
    response = Dialogue(able, ASKING_PROMPT, method="prompts/get").go_through(accept(context="billing"))
    expect(response, {"result": {"messages": "$has billing"}})


def test_a_round_built_by_hand_gets_a_check_of_shape_only(able):
    assert text_of(Dialogue(able, "manual").go_through(accept(ok="not a boolean"))) == "state=round-1"
    assert code_of(Dialogue(able, "manual").go_through({"action": "maybe"})) == -32602


def test_a_handler_that_swallows_its_suspension_cannot_answer_in_its_place(able):
    assert text_of(Dialogue(able, "swallow").go_through(YES)) == "answered"


def test_a_changed_question_is_asked_again_until_a_limit_ends_the_call(connect):
    client = connect("[limits]\nrounds = 3\njournal_bytes = 2000", EVERYTHING)
    dialogue = Dialogue(client, "fickle")
    for number in (1, 2, 3):
        assert dialogue.question()["params"]["message"] == f"Go on, {number}?"
        dialogue.answer(YES)
    assert "limits.rounds" in error_text_of(dialogue.response())

    too_much = Dialogue(client, "interview").go_through(accept(name="x" * 2000))
    assert "limits.journal_bytes" in error_text_of(too_much)
    assert "likes" in text_of(Dialogue(client, "interview").go_through(accept(name="x"), accept(color="y")))


@pytest.mark.parametrize(
    ("declared", "tool", "needed"),
    [
        ({}, "interview", {"elicitation": {}}),
        ({"sampling": {}}, "manual", {"elicitation": {}}),
        ({}, "swallow", {"elicitation": {}}),
        ({"elicitation": {}}, "visit", {"elicitation": {"url": {}}}),
        ({"elicitation": {"url": {}}}, "interview", {"elicitation": {"form": {}}}),
        ({"elicitation": {}}, THREE_AT_ONCE, {"sampling": {}, "roots": {}}),
    ],
)
def test_nothing_is_asked_that_the_client_did_not_declare(
    shared_server, join, revision, declared, tool, needed
):
    exchange = join(shared_server, revision, declared).post(tool_call(tool))
    if revision == MODERN:
        assert (exchange.status, code_of(exchange.message)) == (400, -32021)
        assert exchange.message["error"]["data"]["requiredCapabilities"] == needed
    else:
        expect(error_text_of(exchange.message), "$has " + " ".join(needed))


def test_an_empty_elicitation_capability_declares_forms_only(connect):
    client = connect(capabilities={"elicitation": {}})
    assert text_of(Dialogue(client, "swallow").go_through(YES)) == "answered"
    expect(
        client.call("visit"), {"error": {"code": -32021}} if client.modern else {"result": {"isError": True}}
    )
    client.finish()


@pytest.mark.parametrize("revision", [revision for revision in REVISIONS if revision not in ERAS])
def test_an_old_revision_is_asked_only_what_it_can_carry(able, revision):
    for tool, answer, since in [
        ("test_input_required_result_sampling", SAMPLE, "2024-11-05"),
        ("test_input_required_result_list_roots", ROOTS, "2024-11-05"),
        ("swallow", YES, "2025-06-18"),
        ("test_elicitation_sep1330_enums", accept(), LEGACY),
        ("visit", accept(), LEGACY),
    ]:
        if revision >= since:
            assert text_of(Dialogue(able, tool).go_through(answer))
        else:
            assert revision in error_text_of(Dialogue(able, tool).response())


@pytest.mark.parametrize("revision", [MODERN])
class TestModernRetries:
    def test_missing_answers_are_asked_again_and_unknown_keys_ignored(self, able):
        token = state_of(attempt(able, THREE_AT_ONCE))
        for answers, left in [
            (None, ["user_name", "greeting", "roots"]),
            ({"roots": ROOTS, "unknown": 7}, ["user_name", "greeting"]),
            ({"user_name": accept(name="Ada"), "roots": {"roots": []}}, ["greeting"]),
        ]:
            result = round_of(attempt(able, THREE_AT_ONCE, requestState=token, inputResponses=answers))
            assert list(result["inputRequests"]) == left
            assert not result.keys() & {"ttlMs", "cacheScope"}
            token = result["requestState"]
        last = attempt(able, THREE_AT_ONCE, requestState=token, inputResponses={"greeting": SAMPLE})
        expect(text_of(last), "$has Ada Hello. file:///project")

    def test_an_answer_counts_only_for_a_question_that_was_asked(self, able):
        unasked = attempt(able, "confirm", {"item": "a"}, inputResponses={"confirm": YES})
        assert list(round_of(unasked)["inputRequests"]) == ["confirm"]

    def test_a_round_built_by_hand_sees_answers_without_state(self, able):
        answers = {"user_name": accept(name="Ada")}
        greeting = attempt(able, "test_input_required_result_elicitation", inputResponses=answers)
        assert text_of(greeting) == "Hello, Ada!"

    def test_answers_must_be_objects_in_an_object(self, able):
        token = state_of(attempt(able, "swallow"))
        for answers in ([YES], "yes", {"q": "yes"}, {"q": None}, {"q": [YES]}):
            assert code_of(attempt(able, "swallow", requestState=token, inputResponses=answers)) == -32602
