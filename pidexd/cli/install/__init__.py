"""Installers of the systemd units and the Pi extension."""
