"""Routes that validate and run parallel batches."""

from pidexd.api.table import RouteTable

routes = RouteTable()
