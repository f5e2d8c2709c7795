import json
import os
from pathlib import Path

import jsonschema
from openapi_spec_validator import validate

from tests.support.installation import writes
from tests.support.project import FINDING, routing

DOCS = Path(__file__).parents[3] / "docs"


def test_the_document_is_valid_and_describes_real_answers(daemon, project):
    document = daemon.ok("GET", "/v1/openapi.json")
    validate(document)
    daemon.lanes(a=writes(FINDING + routing("REJECTED")), b="exit 1")
    run = daemon.review(project, primary_artifact=project.primary())
    answers = {"200": run, "default": daemon.http("POST", "/v1/runs", {})[1]}

    for status, answer in answers.items():
        described = document["paths"]["/v1/runs"]["post"]["responses"][status]["content"]
        schema = {**described["application/json"]["schema"], "components": document["components"]}
        jsonschema.validate(answer, schema)
        assert not jsonschema.Draft202012Validator(schema).is_valid({"error": 1})


def test_the_docs_are_current(daemon):
    document = daemon.ok("GET", "/v1/openapi.json")
    if os.environ.get("UPDATE_DOCS"):
        (DOCS / "openapi.json").write_text(json.dumps(document, indent=1) + "\n")

    published = json.loads((DOCS / "openapi.json").read_text())
    assert published == document, "run this test with UPDATE_DOCS=1"
    manual = (DOCS / "reference/routes.md").read_text()
    for path, operations in document["paths"].items():
        assert all(f"`{method.upper()} {path}`" in manual for method in operations), path
