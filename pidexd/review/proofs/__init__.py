"""Run the scripts and patches that come with findings, and judge what they show."""
