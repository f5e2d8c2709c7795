"""Rewrite the other notations that models fall into as the labelled lines that the reader knows."""

import re

_THOUGHTS = re.compile(r"\A\s*<(think|thinking)>.*?</\1>", re.DOTALL)
_TAGGED = re.compile(
    r"<(severity|title|file|path|location|lines?|risk|description|evidence|fix)>"
    r"\s{0,100}((?:(?!<\1>)[^\0]){0,3000}?)</\1>"
)
_LIST_TAG = re.compile(r"</?(?:finding|issue)s?\b[^<>\n]{0,100}>")
_YAML_FENCE = re.compile(r"^```ya?ml\n(?=findings:|issues:|- severity:)", re.MULTILINE)
_CHINESE_LABELS = {
    "severity": "严重程度 严重性 严重级别 级别 等级",
    "file": "文件 位置 路径",
    "line": "行号 行",
    "risk": "风险 影响",
    "evidence": "证据 代码",
    "fix": "修复建议 修复 建议",
}
_CHINESE_SEVERITIES = {
    "critical": "严重 致命",
    "high": "高危 高",
    "medium": "中等 中危 中",
    "low": "低危 低",
}
_ENGLISH = {
    word: english
    for english, words in (_CHINESE_LABELS | _CHINESE_SEVERITIES).items()
    for word in words.split()
}
_LABEL = re.compile(
    rf"^([ *-]{{0,8}})({'|'.join(' '.join(_CHINESE_LABELS.values()).split())})(\*{{0,2}})[:：]",
    re.MULTILINE,
)
_RATING = "|".join(" ".join(_CHINESE_SEVERITIES.values()).split())
_BRACKETED_RATING = re.compile(rf"^([ #*\d.-]{{0,12}})[\[【]({_RATING})[\]】]", re.MULTILINE)
_LABELLED_RATING = re.compile(rf"(severity[:* ]{{1,6}})({_RATING})")


def as_markdown(text: str) -> str:
    text = _YAML_FENCE.sub("", _THOUGHTS.sub("", text))
    if "</severity>" in text:
        text = _TAGGED.sub(r"\n\1: \2\n", _LIST_TAG.sub("\n---\n", text))
    if not text.isascii():
        text = _LABEL.sub(lambda found: f"{found[1]}{_ENGLISH[found[2]]}{found[3]}: ", text)
        text = _BRACKETED_RATING.sub(lambda found: f"{found[1]}[{_ENGLISH[found[2]]}] ", text)
        text = _LABELLED_RATING.sub(lambda found: found[1] + _ENGLISH[found[2]], text)
    return text
