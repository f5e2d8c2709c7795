"""Read and write the general formats: JSON, TOML, SARIF, templates and log lines."""
