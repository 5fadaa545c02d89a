"""Random scheduling problems, and a judge of Tenon's plans for them that leaves each decision to kube-scheduler."""
