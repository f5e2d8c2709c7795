"""Routes that look at the daemon's own environment: its models and its set-up."""

from pidexd.api.table import RouteTable

routes = RouteTable()
