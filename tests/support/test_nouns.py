from pylod._support.messages import Argument, Message
from pylod._support.nouns import STATES


def test_only_pylods_own_words_change():
    text = """Classes: a class's mean of 'social class' and "a class's \\" class" is classified"""
    expected = (
        """States: a state's mean of 'social class' and "a class's \\" class" is classified"""
    )
    assert STATES.worded(text) == expected


def test_a_message_keeps_its_fields():
    field = Argument("names", "[class]")
    found = STATES.worded(Message(Message("fewer classes, or "), field, topic="empty classes"))
    assert (found.parts, found.topic) == (("fewer states, or ", field), "empty states")
