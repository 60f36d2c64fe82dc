"""A conversation with parallel tool calls, an image and a compaction, for any agent.

The prompt is `[story TOKENS IMAGE]`. TOKENS is what the stand-in reports once it wants the agent to compact, and IMAGE
is the path of a picture. Each reply follows from the request alone.
"""

import json
import re
from dataclasses import dataclass, field

from .rules import require

MARK = re.compile(r"\[story (\d+) ([^\s\]]+)\]")
END = "The story ends."
# Gemini CLI compacts only when the user speaks. So the story pauses, and the user says GO_ON.
PAUSE, GO_ON = "The story pauses.", "Go on with the story."
NO_IMAGE = "this model cannot see images"
_SUMMARY = "The story so far is summarised."
# In Claude Code's, Codex's, Gemini CLI's and opencode's words.
_ASKS_FOR_A_SUMMARY = re.compile(
    r"detailed summary of|CHECKPOINT COMPACTION|generate .{0,20}<state_snapshot>|Create a new anchored summary"
)
_SHELLS = ("Bash", "bash", "run_shell_command", "exec_command", "shell_command")
_VIEWERS = {"Read": "file_path", "read_file": "file_path", "view_image": "path", "read": "filePath"}


@dataclass
class Reply:
    step: str
    text: str = ""
    #: Each tool's name, with its arguments.
    calls: list = field(default_factory=list)
    tokens: int = 1000


def _shell(seen, word, filler=0):
    name = next((name for name in _SHELLS if name in seen.tools), None)
    require(name, f"there is no shell among {list(seen.tools)}")
    command = f"echo {word}-$((6 * 7))" + (f"; seq {filler}" if filler else "")
    return name, {"cmd" if "cmd" in seen.tools[name]["properties"] else "command": command}


def _viewer(seen, path):
    name = next((name for name in _VIEWERS if name in seen.tools), None)
    require(name, f"there is no viewer among {list(seen.tools)}")
    return name, {_VIEWERS[name]: path}


def _finished(seen):
    """The words of the commands that ran. Each result must be its own call's."""
    words = []
    for arguments, result in seen.exchanges:
        for word in re.findall(r"echo (\w+)-", json.dumps(arguments)):
            require(f"{word}-42" in result, f"the call {word} has the result {result[:300]!r}")
            words.append(word)
    return words


def reply(seen, body):
    whole = json.dumps(body)
    tokens, image = MARK.search(whole).groups()
    done = _finished(seen)
    if _ASKS_FOR_A_SUMMARY.search(seen.texts[-1]):
        summary = f"<summary><state_snapshot>[story {tokens} {image}] {_SUMMARY}</state_snapshot></summary>"
        return Reply("summary", summary)
    if not seen.tools or "last" in done:
        return Reply("end", END)
    if "Call with nothing." in seen.texts[-1]:
        return Reply("bare", calls=[(_viewer(seen, image)[0], {})])
    if _SUMMARY in whole:
        return Reply("resumed", calls=[_shell(seen, "last")])
    if not done:
        # opencode keeps only the last 2,000 lines of a result.
        return Reply("parallel", "Two at once.", [_shell(seen, "first", 1990), _shell(seen, "second", 1990)])
    if "third" not in done:
        require(done == ["first", "second"] or done == ["second", "first"], f"of two parallel calls, {done} came back")
        return Reply("look", calls=[_viewer(seen, image), _shell(seen, "third")])
    require(GO_ON not in whole, f"the agent did not compact at {tokens} tokens")
    require(seen.images == 1 or (NO_IMAGE in whole and not seen.images), f"{seen.images} images came")
    if "fourth" in done:
        return Reply("pause", PAUSE, tokens=int(tokens))
    return Reply("seen" if seen.images else "unseen", calls=[_shell(seen, "fourth")], tokens=int(tokens))
