"""The twisted.web side: routes, access rules, and writing replies to clients."""
