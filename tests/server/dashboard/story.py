"""Two rounds of a review in which every kind of finding and of answer occurs."""

from tests.support.installation import writes
from tests.support.project import FINDING, SAFE_QUERY, Project, cart_proof, routing

CART = """\
def total(items):
    return sum(items)


def refund(order, amount):
    if amount > order.paid:
        raise ValueError("more than was paid")
    order.paid -= amount
    order.save()
"""
BROKEN_CART = """\
def total(items):
    return sum(items[:-1])


def refund(order, amount):
    order.paid -= amount
    order.save()
"""
PROVABLE = """\
### [high] total() drops the last item
- file: cart.py
- line: 2
- risk: Every order is charged too little.
- evidence: `return sum(items[:-1])`
""" + cart_proof(
    """python3 -c 'from cart import total; print("got", total([1, 2])); """
    "assert total([1, 2]) == 3'",
    "items[:-1]",
    "items",
)
ON_A_REMOVED_LINE = """\
### [medium] A refund can exceed the payment
- file: cart.py
- line: 6
- risk: Nothing bounds `amount` any more.
- evidence: `if amount > order.paid:`
- patch:
  ```diff
  --- a/cart.py
  +++ b/cart.py
  @@ -5 +5,2 @@
   def refund(order, amount):
  +    assert amount <= order.paid
  ```
"""
REWORDED = (
    FINDING.replace("The query is built from", "SQL injection: the query takes")
    .replace("risk: SQL injection", "risk: A crafted name reads every user.")
    .replace("Bind the name as a parameter.", "Use a placeholder.")
)
MISQUOTED = "### [high] A shell runs the order\n- file: cart.py\n- evidence: `os.system(order)`\n"
NOTES = "\n## Notes\nI ran the cart's tests.\nI could not reach the <b>database</b>.\n"
WITHDRAW = (
    """printf '## Answers\\n- %s: withdrawn: I misread it.\\n' "$PIDEX_LANE_ASKED" """
    '> "$PIDEX_LANE_ARTIFACT"\n'
)


def shop(path):
    project = Project.with_a_bug(path)
    buggy_query = project.read("app/db.py")
    project.write("app/db.py", SAFE_QUERY)
    project.write("cart.py", CART)
    project.commit()
    project.write("app/db.py", buggy_query)
    project.write("cart.py", BROKEN_CART)
    return project


def first_round(daemon, project):
    """`unsure` is isolated, and withdraws its finding when it is asked again."""
    misquote = writes(MISQUOTED + routing("REJECTED"))
    unsure = f'if [ "$PIDEX_LANE_FOLLOW_UP" ]; then\n{WITHDRAW}else\n{misquote}fi'
    daemon.set(
        **{
            "runners.unsure.command": ["sh", "-c", unsure],
            "runners.unsure.follow_up": True,
            "runners.unsure.isolate": True,
        }
    )
    lanes = [
        daemon.script("one", writes(PROVABLE + FINDING + NOTES + routing("REJECTED"))),
        daemon.script("two", writes(REWORDED + ON_A_REMOVED_LINE + routing("REJECTED"))),
        daemon.script("idle", writes("I could not read the diff.\n" + routing("COMPLETE"))),
        "unsure",
    ]
    return daemon.review(project, lanes=lanes)


def second_round(daemon, project):
    """The query is mended, and the cart is not."""
    project.write("app/db.py", SAFE_QUERY)
    return daemon.review(project, lanes=[daemon.script("prose", writes("LGTM"))])
