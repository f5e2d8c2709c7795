"""The socket route that tells where the dashboard is."""

from pidexd.api.table import RouteTable

routes = RouteTable()
