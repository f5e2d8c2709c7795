"""Rewrite XML tags as the labelled lines that the reader knows, and unwrap a fenced answer."""

import re

_THOUGHTS = re.compile(r"\A\s*<(think|thinking)>.*?</\1>", re.DOTALL)
_FENCE_AROUND_IT = re.compile(
    r"\A((?:.*\n){0,4})`{3,}(?:markdown|md)\n(?=#|---)"
    r"|^```ya?ml\n(?=findings:|issues:|- severity:)",
    re.MULTILINE,
)
_TAG = re.compile(
    r"<(severity|title|file|path|location|lines?|risk|description|evidence|fix)>"
    r"\s{0,100}((?:(?!<\1>)[^\0]){0,3000}?)</\1>|</?(?:finding|issue)s?\b[^<>\n]{0,100}>"
)


def as_markdown(text: str) -> str:
    text = _FENCE_AROUND_IT.sub(r"\1", _THOUGHTS.sub("", text))
    if "</severity>" not in text:
        return text
    return _TAG.sub(lambda tag: f"\n{tag[1]}: {tag[2]}\n" if tag[1] else "\n", text)
