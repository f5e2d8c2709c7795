"""Which lanes run, their prompts, adjudication and the gate."""
