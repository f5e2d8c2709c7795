"""What is sent to GitHub, and what its stand-in answers, meet GitHub's published descriptions."""

import json
import re
import shutil
from pathlib import Path

import graphql
import jsonschema
import pytest
from graphql.execution.values import get_variable_values

from tests.forge.github_server import GitHubServer
from tests.forge.posts import finding
from tests.support.needs import need_program

pytestmark = pytest.mark.slow


def published(path):
    """`.ci/install` puts the descriptions beside TypeScript."""
    need_program("tsc")
    return (Path(shutil.which("tsc")).parents[1] / "@octokit" / path).read_text()


@pytest.fixture
async def requests(poster, forge):
    """A story in which every route is used."""
    await poster.post_new(finding(1), finding(2, end_line=4))
    forge.say("owner", f"/pidexd dismiss {finding(1).fingerprint} fine", reply_to=forge.comments[1])
    forge.say(forge.bot, "<!-- pidexd part -->")
    await poster.post_new(finding(2, severity="critical"))
    for method, pattern, _ in GitHubServer.routes:
        assert any(r.method == method and re.fullmatch(pattern, r.path) for r in forge.requests)
    return forge.requests


def as_pattern(template):
    return re.sub(r"\{.+?\}", "[^/]+", re.sub(r"\{\w+_(number|id)\}", "[0-9]+", template))


class Description:
    def __init__(self):
        self.document = json.loads(published("openapi/generated/api.github.com.json"))

    def resolved(self, node):
        if "$ref" not in node:
            return node
        _, components, kind, name = node["$ref"].split("/")
        return self.document[components][kind][name]

    def operation(self, request):
        path, method = request.path.removeprefix("/api/v3"), request.method.lower()
        [found] = [
            item[method]
            for template, item in self.document["paths"].items()
            if method in item and re.fullmatch(as_pattern(template), path)
        ]
        return found

    def unknown_fields(self, value, schema):
        """The schemas allow any further field, so a misspelt one would pass them."""
        schema = self.resolved(schema)
        if isinstance(value, list):
            return [name for item in value for name in self.unknown_fields(item, schema["items"])]
        unknown = []
        for name, item in value.items() if isinstance(value, dict) else ():
            known = schema["properties"].get(name)
            unknown += self.unknown_fields(item, known) if known else [name]
        return unknown


def json_schema(described):
    return described["content"]["application/json"]["schema"]


def test_rest_calls(requests):
    description = Description()
    for request in (request for request in requests if request.path != "/api/graphql"):
        operation = description.operation(request)
        parameters = {description.resolved(item)["name"] for item in operation["parameters"]}
        # `limit` is Gitea's name for `per_page`.
        assert request.query.keys() <= parameters | {"limit"}
        if request.body:
            schema = json_schema(operation["requestBody"])
            jsonschema.validate(request.body, schema, jsonschema.Draft4Validator)
            assert description.unknown_fields(request.body, schema) == []
        if request.answer:
            answers = operation["responses"]
            schema = json_schema(answers.get("200") or answers["201"])
            assert description.unknown_fields(request.answer, schema) == []


def test_graphql_calls(requests):
    schema = graphql.build_schema(published("graphql-schema/schema.graphql"), assume_valid=True)
    calls = [request.body for request in requests if request.path == "/api/graphql"]
    for call in calls:
        document = graphql.parse(call["query"])
        assert graphql.validate(schema, document) == []
        declared = document.definitions[0].variable_definitions or ()
        assert not isinstance(get_variable_values(schema, declared, call["variables"]), list)
    names = "viewer reviewThreads resolveReviewThread unresolveReviewThread updatePullRequest"
    assert all(any(f" {name}" in call["query"] for call in calls) for name in names.split())
