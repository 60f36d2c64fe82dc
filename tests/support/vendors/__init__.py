"""The strict side of the stand-in provider: it refuses what each vendor would, and leads an agent through a story.

`rules` reads a request of any format, `story` chooses the reply, and `replies` writes it in that format.
"""

import json

from . import replies, rules, story


def tell(format_name, body, stream):
    """What to add to the request's line in the log, and the reply's pieces. A refusal has none."""
    try:
        reply = story.reply(getattr(rules, format_name)(body), body)
    except (rules.Refused, LookupError, TypeError, ValueError) as error:
        return {"refused": str(error) if isinstance(error, rules.Refused) else f"malformed: {error!r}"}, None
    return {"step": reply.step}, getattr(replies, format_name)(reply, body, stream)


def refusal(format_name, message):
    error = {"type": "invalid_request_error", "code": 400, "message": message}
    return json.dumps({"error": message} if format_name == "ollama" else {"type": "error", "error": error})


def is_story(body):
    return bool(story.MARK.search(json.dumps(body)))
