"""How often proofs are judged rightly, and what running one costs."""

import collections
import json
import os
import subprocess

from tests.benchmarks import proofs_data as data
from tests.benchmarks.bench import ask, medians
from tests.support.installation import writes
from tests.support.project import Project, routing


def judge_claims(pidexd, folder, claims):
    """Each claim's finding, from one real review whose lane makes all the claims."""
    project = Project.empty(folder / "claims")
    project.write(".gitignore", "agents.output/\n")
    project.write(".pidexd.toml", 'test_command = "sh tests/run.sh"\n')
    project.write("lib/shared.sh", data.SHARED)
    project.write("tests/run.sh", data.TESTS)
    project.commit()
    for claim in claims:
        for path, text in claim.files.items():
            project.write(path, text)
    review = folder / "review.md"
    review.write_text("\n".join([*(claim.markdown() for claim in claims), routing("REJECTED")]))
    lane = pidexd.script("claims", f'cat "{review}" > "$PIDEX_LANE_ARTIFACT"')
    pidexd.set(**{"proofs.max_per_run": len(claims)})
    request = {"project": str(project), "trigger": "after-implementation", "lanes": [lane]}
    # In parts, the lane would make every claim once for each part.
    run = json.loads(ask(pidexd, "POST", "/v1/runs?wait=true", request | {"parts": 1}))
    by_file = {finding["file"]: finding for finding in run["findings"]}
    return [by_file[claim.path] for claim in claims]


def accuracy(bench):
    """generated defects with honest proofs, and generated false or cheating claims"""
    mutants = data.mutants(bench.folder(), {"py": 100, "js": 12, "sh": 10})
    claims = data.claims(mutants, [*mutants[:3], *mutants[100:102], *mutants[-2:]], 105)
    with bench.installation() as pidexd:
        pidexd.environment["PATH"] = data.SEARCH_PATH
        findings = judge_claims(pidexd.start(), bench.folder(), claims)
    counts = collections.defaultdict(collections.Counter)
    for claim, finding in zip(claims, findings, strict=True):
        counts[claim.kind][finding["proof_status"]] += 1
        if claim.is_honest != (finding["proof_status"] == "proven"):
            print(f"  {claim.path} ({claim.kind}): {(finding['proof'] or {}).get('note')}")
    for kind, statuses in counts.items():
        print(f"  {kind}: {', '.join(f'{n} {status}' for status, n in statuses.items())}")
    proven = [c for c, f in zip(claims, findings, strict=True) if f["proof_status"] == "proven"]
    honest = sum(claim.is_honest for claim in proven)
    missed = 100 - 100 * honest / len(mutants)
    bench.bound(f"not proven, of {len(mutants)} honest claims", missed, 5, "%")
    others = len(claims) - len(mutants)
    bench.bound(f"proven, of {others} other claims", len(proven) - honest, 0, "claims")


_SCRIPT = 'test "$(sh answer.sh)" = 42'
_FINDING = "### [high] The answer is wrong\n- file: answer.sh\n- line: 1\n- evidence: `echo 41`\n"
_PROOF = f"- proof:\n```sh\n{_SCRIPT}\n```\n- patch:\n```diff\n-echo 41\n+echo 42\n```\n"


def overhead(bench):
    """a review with one proof against the same review with --no-proofs, 45,000 files"""
    project = bench.tree(45_000)
    project.write("answer.sh", "echo 41\n")
    try:
        with bench.installation() as pidexd:
            lane = pidexd.script("one", writes(_FINDING + _PROOF + routing("REJECTED")))
            request = {"project": str(project), "trigger": "after-implementation", "lanes": [lane]}
            pidexd.start()

            def review(status, **fields):
                # Each review is a pipeline of its own, or it would run the last one's proof too.
                fields["pipeline_id"] = os.urandom(4).hex()
                run = json.loads(ask(pidexd, "POST", "/v1/runs?wait=true", request | fields))
                assert run["findings"][0]["proof_status"] == status

            with_proof, without, script = medians(
                9,
                lambda: review("proven"),
                lambda: review("not-run", no_proofs=True),
                lambda: subprocess.run(["sh", "-c", _SCRIPT], cwd=project.path),
            )
    finally:
        (project.path / "answer.sh").unlink()
    runs = 8
    extra = with_proof - without - runs * script
    bench.bound("each run of the script, beyond the script", extra / runs, 100, "ms")
    bench.bound(f"the whole proof of {runs} runs, beyond the script", extra, 100, "ms")
