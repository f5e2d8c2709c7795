"""Run the built-in reviewer. Most of its own time goes on loading its libraries."""

import gc

from pidexd.core.startup import imports_without_gc

with imports_without_gc():
    from pidexd.runners.api.reviewer import main

main()
# Python's last collection would walk all that the provider's library has loaded since.
gc.freeze()
