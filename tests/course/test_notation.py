"""A slip of notation gets a hint about notation, and a wrong idea one about the idea."""

import pytest

from fedlab.course import check, notation

RIGHT = {
    "a": "float32@CLIENTS",
    "b": "{<high=float32,days=int32>}@CLIENTS",
    "c": "{<limit=float32,days=float32[?]>}@CLIENTS",
    "d": "float32@SERVER",
    "e": "float32@SERVER",
    "f": "<int32@SERVER,float32@CLIENTS>",
}


def hint_for(name, text):
    verdict = check("types/predicted", {**RIGHT, name: text})
    assert not verdict
    return verdict.message.removeprefix("You have 5 of 6. ")


@pytest.mark.parametrize(
    ("name", "text", "hint"),
    [
        ("a", "float32@CLIENT", "`@CLIENTS`"),
        ("a", "float32 at clients", "`@CLIENTS`"),
        ("a", "float32 CLIENTS", "`@CLIENTS`"),
        ("a", "float32@fl.CLIENTS", "Leave out `tf.`"),
        ("a", "tf.float32@CLIENTS", "Leave out `tf.`"),
        ("a", "float@CLIENTS", "number of bits"),
        ("a", "(float32)@CLIENTS", "round brackets"),
        ("a", "(float32@CLIENTS)", "round brackets"),
        ("a", "a = float32@CLIENTS", "only the type"),
        ("a", "a: float32@CLIENTS", "only the type"),
        ("b", "{(high=float32, days=int32)}@CLIENTS", "angle brackets"),
        ("b", "{[high=float32, days=int32]}@CLIENTS", "angle brackets"),
        ("b", "{high=float32, days=int32}@CLIENTS", "angle brackets"),
        ("b", "{{'high': float32, 'days': int32}}@CLIENTS", "no quotes"),
        ("b", "{<high: float32, days: int32>}@CLIENTS", "joined by `=`"),
        ("b", "{<high=float32; days=int32>}@CLIENTS", "commas"),
        ("b", "{<high=float32,days=int32,>}@CLIENTS", "last field"),
        ("b", "{<high=float32,days=int32>@CLIENTS}", "follows the braces"),
        ("c", "{<limit=float32,days=float32[None]>}@CLIENTS", "`[?]`"),
        ("c", "{<limit=float32,days=float32[-1]>}@CLIENTS", "`[?]`"),
        ("c", "{<limit=float32,days=float32[]>}@CLIENTS", "`[?]`"),
        ("c", "{<limit=float32,days=float32[:]>}@CLIENTS", "`[?]`"),
        ("c", "{<limit=float32,days=float32(?)>}@CLIENTS", "square brackets"),
        ("c", "{(limit=float32,days=float32(None,))}@CLIENT", "square brackets"),
        ("d", "float32@SERVERS", "`@SERVER`"),
        ("f", "(int32@SERVER, float32@CLIENTS)", "angle brackets"),
        ("f", "[int32@SERVER, float32@CLIENTS]", "angle brackets"),
        ("f", "{int32@SERVER, float32@CLIENTS}", "angle brackets"),
        ("f", "int32@SERVER, float32@CLIENTS", "angle brackets"),
    ],
)
def test_the_right_type_in_another_notation_is_told_so(name, text, hint):
    message = hint_for(name, text)
    assert message.startswith(f"`{name}` is the right type, but not in fedlab's notation. ")
    assert hint in message


@pytest.mark.parametrize(
    ("name", "text", "hint"),
    [
        ("a", "flaot32@CLIENTS", "spelling"),
        ("a", "float32@CLEINTS", "spelling"),
        ("b", "{<high=float32,days=int32}@CLIENTS", "each bracket is closed"),
        ("d", "float32@CLIENT", "`@CLIENTS`"),
    ],
)
def test_notation_comes_first_when_the_type_is_unreadable_or_wrong_too(name, text, hint):
    message = hint_for(name, text)
    assert message.startswith(f"`{name}` is not in fedlab's notation. ") and hint in message


@pytest.mark.parametrize(
    ("name", "text", "hint"),
    [
        ("a", "float32", "no placement"),
        ("a", "float32@SERVER", "Which way does a broadcast go?"),
        ("b", "{<days=int32,high=float32>}@CLIENTS", "order"),
        ("b", "<high=float32,days=int32>@CLIENTS", "braces"),
        ("c", "{<limit=float32,days={float32[?]}>}@CLIENTS", "braces"),
        ("c", "{<limit=float32,days=float32*>}@CLIENTS", "keeps its dtype and shape"),
        ("f", "<int32,float32>@SERVER", "each field stays where it is"),
    ],
)
def test_a_wrong_type_in_good_notation_gets_a_hint_about_the_idea(name, text, hint):
    message = hint_for(name, text)
    assert hint in message and "notation" not in message


def test_good_notation_has_no_slip():
    for text in (*RIGHT.values(), "<a=<int8,bool[2,?]>*>@SERVER", "{str}@CLIENTS"):
        assert notation.mend(text) == (text.lower(), [])
