"""What an operator asks of pidexd: its models, a check of its set-up, and its systemd units."""
