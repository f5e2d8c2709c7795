"""The situations in which the manual's examples are typed: a small shop and scripted reviewers."""

import json
import weakref

from tests.forge.github_server import GitHubServer
from tests.support.installation import APPROVE, writes
from tests.support.project import Project, routing

CART = "def total(prices):\n    return sum(prices)\n"
BROKEN_CART = "def total(prices):\n    return sum(prices[:-1])\n"
DISCOUNT = "def discounted(price, percent):\n    return price * (100 - percent) // 100\n"
PROVEN = """\
### [high] The last item is left out of the total
- file: shop/cart.py
- line: 2
- risk: A cart of 1 and 2 costs 1.
- evidence: `return sum(prices[:-1])`
- fix: Add up every price.
- proof:
  ```sh
  python3 -c 'from shop.cart import total; assert total([1, 2]) == 3'
  ```
- patch:
  ```diff
  -    return sum(prices[:-1])
  +    return sum(prices)
  ```
"""
REJECT = writes(f"{PROVEN}\n{routing('REJECTED')}")
CAREFUL = f"if grep -qF ':-1' shop/cart.py; then\n{REJECT}else\n{APPROVE}fi\n"


def shop(pidexd, **lanes):
    """Makes the shop, on a branch whose uncommitted work adds discounts and breaks the total."""
    project = Project.empty(pidexd.home / "shop")
    project.write(".gitignore", "agents.output/\n__pycache__/\n")
    project.write("shop/cart.py", CART)
    project.write("README.md", "# Shop\n")
    project.commit("Open the shop")
    project.git("switch", "--quiet", "--create", "discounts")
    project.write("shop/cart.py", BROKEN_CART)
    project.write("shop/discount.py", DISCOUNT)
    pidexd.set(lanes=[pidexd.script(name, text) for name, text in lanes.items()])
    return project


def defect(pidexd):
    return shop(pidexd, one=CAREFUL, two=APPROVE)


def reviewed(pidexd):
    project = defect(pidexd)
    assert pidexd.cli("review", cwd=project.path).returncode == 3
    return project


def to_fix(pidexd):
    test = "from shop.cart import total; assert total([1, 2]) == 3"
    report = "- test: `python3 -m tests.test_cart`"
    pidexd.script("fixer", f"mkdir tests; echo '{test}' > tests/test_cart.py; echo '{report}'")
    return reviewed(pidexd)


def sound(pidexd):
    project = defect(pidexd)
    project.write("shop/cart.py", CART)
    return project


def history(pidexd):
    project = defect(pidexd)
    project.git("commit", "--quiet", "--all", "--message", "Speed up totals")
    project.write("shop/cart.py", CART)
    project.git("commit", "--quiet", "--all", "--message", "Fix the total")
    project.commit("Add discounts")
    return project


def outage(pidexd):
    return shop(pidexd, one="echo '503 Service Unavailable' >&2; exit 1")


def docs_only(pidexd):
    project = sound(pidexd)
    (project.path / "shop/discount.py").unlink()
    project.write("README.md", "# Shop\n\nWe sell things.\n")
    return project


def daemon(pidexd):
    project = defect(pidexd)
    pidexd.start()
    return project


def pull_request(pidexd):
    project, forge = defect(pidexd), GitHubServer(pidexd.folder)
    weakref.finalize(project, forge.close)
    project.commit("Add discounts")
    project.git("push", "--quiet", forge.remote, "main")
    forge.push(project)
    project.git("switch", "--quiet", "main")
    pidexd.environment[forge.variable] = forge.token
    pidexd.set(**{"forge.kind": forge.kind, "forge.url": forge.url, "forge.repository": forge.name})
    pidexd.set(**{"isolation.read": [str(pidexd.folder / "scripts")]})
    return project


def batch(pidexd):
    project = sound(pidexd)
    done = writes(f"NO_FINDINGS\n{routing('COMPLETE')}")
    pidexd.script("analyst", APPROVE)
    pidexd.script("implementer", f"echo 'Run: pip install .' >> README.md\n{done}")
    agents = {name: {"provider": "script", "model": name} for name in ("analyst", "implementer")}
    (pidexd.config / "agents.json").write_text(json.dumps({"agents": agents}))
    return project


def curious(pidexd):
    """The script stands for an agent program, and so is isolated as one is."""
    look = "head -1 shop/cart.py; cat .env ~/.ssh/id_ed25519 2>&1; echo key=$DEPLOY_KEY"
    project = shop(pidexd, one=f"{look}\n{APPROVE}")
    project.write(".env", "PASSWORD=opensesame\n")
    (pidexd.home / ".ssh").mkdir()
    (pidexd.home / ".ssh/id_ed25519").write_text("A private key.\n")
    pidexd.environment["DEPLOY_KEY"] = "opensesame"
    pidexd.set(**{"runners.script.isolate": True, "isolation.read": [f"{pidexd.folder}/scripts"]})
    return project


def password(pidexd):
    line = 'DB_PASSWORD = "Tr0ub4dor-and-3"'
    finding = "### [high] The password Tr0ub4dor-and-3 is hard-coded\n"
    finding += f"- file: shop/settings.py\n- line: 1\n- evidence: `{line}`\n"
    project = shop(pidexd, one=f"cat shop/settings.py\n{writes(finding + routing('REJECTED'))}")
    project.write("shop/settings.py", f"{line}\n")
    return project


def fallback(pidexd):
    project = outage(pidexd)
    project.write("shop/cart.py", CART)
    pidexd.set(**{'fallbacks."script/one"': pidexd.script("two", APPROVE)})
    return project
