"""The forms of a finding other than Markdown's headings and lists."""
