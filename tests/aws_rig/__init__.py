"""Stand-ins for AWS on loopback, and a cluster that Tenon serves with them."""
