"""The digest of a call's arguments is the one that CPython computes, however they were spelt."""

import json
import math
import random
import struct

from harness.protocol import MODERN, error_text_of, tool_call
from harness.rounds import EVERYTHING, state_of
from harness.sealing import INVALID_STATE, KEYED, claims_of, digest, mint

CASES = 300
EDGES_TEXT = """0 -0 0.0 -0.0 -0e0 1.0 1E2 1e15 1e16 9999999999999998.0 1e21 1e22 1e23 0.0001 0.00001
    5e-324 2e-324 1e-400 2.2250738585072011e-308 1.7976931348623157e308 9007199254740993 9007199254740993.0
    0.1e1 100e-2 18446744073709551616 -9223372036854775809 0.30000000000000004 2.5e-5 562949953421312.125"""
EDGES = EDGES_TEXT.split()
# Surrogates sort between these in code point order, and elsewhere in UTF-16.
CHARACTERS = 'ab"\\/ \x00\b\t\n\f\r\x1f\x7f\x80é\u2028\ud7ff\ud800\udbff\udc00\udfff\ue000\uffff😀\U0010ffff'


def number(chance):
    double = struct.unpack("d", chance.randbytes(8))[0]
    if not math.isfinite(double) or chance.random() < 0.5:
        double = chance.uniform(-10, 10) * 10.0 ** chance.randrange(-8, 24)
    whole = chance.getrandbits(chance.randrange(1, 300)) * chance.choice([1, -1])
    spelt = [repr(double), f"{double:.25e}", f"{double:.3E}", f"{double:.12f}", str(whole), f"{whole}e-9"]
    return chance.choice([text for text in spelt if math.isfinite(float(text))] + [chance.choice(EDGES)])


def text(chance):
    def spell(character):
        as_is = chance.random() < 0.5 and not "\ud800" <= character <= "\udfff"
        return json.dumps(character, ensure_ascii=not as_is)[1:-1]

    return '"' + "".join(map(spell, chance.choices(CHARACTERS, k=chance.randrange(4)))) + '"'


def members(chance, depth):
    keys = {json.loads(key): key for key in (text(chance) for _ in range(chance.randrange(8)))}
    return "{" + " , ".join(f"{key}:\t{value(chance, depth)}" for key in keys.values()) + "}"


def value(chance, depth):
    match chance.randrange(8 if depth else 6):
        case 0:
            return chance.choice(["true", "false", "null"])
        case 1:
            return text(chance)
        case 6:
            return "[ " + ",".join(value(chance, depth - 1) for _ in range(chance.randrange(5))) + "]"
        case 7:
            return members(chance, depth - 1)
    return number(chance)


def test_the_digest_equals_that_of_json_dumps(stdio):
    client, chance = stdio(MODERN, KEYED).open(EVERYTHING), random.Random(7)

    def call(arguments, **params):
        message = tool_call("swallow", "ARGUMENTS")
        message["params"] |= params
        client.send_raw(client.encode(message).replace(b'"ARGUMENTS"', arguments.encode()))
        return client.receive()

    for arguments in [f'{{"n": {edge}}}' for edge in EDGES] + [members(chance, 3) for _ in range(CASES)]:
        expected, response = digest(json.loads(arguments)), call(arguments)
        if not response["result"].get("isError"):
            assert claims_of(state_of(response))["a"] == expected, arguments
            continue
        # The handler's language cannot hold these arguments. Their state is still checked, and first.
        assert "Invalid arguments" in error_text_of(response)
        for claim, error in [(expected, None), (digest("other"), INVALID_STATE)]:
            assert call(arguments, requestState=mint(t="swallow", a=claim)).get("error") == error, arguments
